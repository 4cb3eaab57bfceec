#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/support/handle.hpp>

#include "lib/io/dialect.hpp"

namespace lamellar::detail {

/// A place in a source.
struct TextPosition {
  auto operator<=>(const TextPosition&) const = default;

  std::size_t file = 0;
  std::uint64_t offset = 0;
};

struct DealtChunk {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(position, line, dialect, size, text);
  }

  TextPosition position;
  std::uint64_t line = 0;
  Dialect dialect;
  std::size_t size = 0;  ///< Of the records, which begin the text.
  std::string text;
};

/// The messages of one read: the chunks that a stream's reader deals to its helpers, and word of a
/// fault. A helper holds two chunks at most, and a reader never waits for one to have room.
class Dealer {
 public:
  /// Collective.
  Dealer(TeamState& team, Call call, const std::vector<Pe>& helpers);

  /// Takes a helper's room for one chunk, if any has some.
  std::optional<Pe> take_room();
  void deal(Pe helper, const DealtChunk& chunk);
  /// After the last.
  void end_dealing();

  /// For a helper. Frees the room of the last chunk, and waits for the next. None after the last.
  std::optional<DealtChunk> receive();

  /// Spares all members what lies after it.
  void announce_fault(TextPosition position);
  [[nodiscard]] bool is_after_fault(TextPosition position) const;

 private:
  TeamState& team_;
  const Handle shared_;
  std::vector<std::pair<Pe, std::size_t>> dealt_;  // by helper, with its number of chunks
  std::optional<Pe> last_dealer_;
  std::size_t received_ = 0;
};

}  // namespace lamellar::detail
