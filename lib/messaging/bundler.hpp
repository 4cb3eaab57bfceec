#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <lamellar/detail/messaging/outbox.hpp>

#include "lib/link/batch.hpp"

namespace lamellar::detail {

/// Sorts a log of the grid into a bundle, with a parcel for each destination.
///
/// A log is a sequence of records, each behind a RecordHead. A record is a message or a *context*,
/// which says what the messages after it have in common: a RunHeader, and then the addresses of the
/// objects that they refer to.
class Bundler {
 public:
  /// The index in the head of a context.
  static constexpr std::uint16_t context_index = 0xffff;

  /// A place in a log, and that of the context which is in force there.
  struct Position {
    std::size_t offset = 0;
    std::size_t context = 0;
  };

  /// The record at that offset, without its head.
  static Bytes record_at(const std::byte* log, std::size_t offset) noexcept;

  /// Sorts the log from `from` on. The results are valid until the next call.
  void sort(Bytes log, Position from, std::span<const std::uint32_t> destinations);

  [[nodiscard]] Bytes bundle() const noexcept { return Bytes(bundle_).first(size_); }
  /// Each object once for each time that the bundle lists it.
  [[nodiscard]] std::span<Pinnable* const> pins() const noexcept { return pins_; }
  [[nodiscard]] std::size_t last_context() const noexcept { return last_context_; }

 private:
  void measure(Bytes log, Position from);
  std::size_t cells_of(Bytes context);
  void lay_out(std::span<const std::uint32_t> destinations);
  void copy_messages(Bytes records);

  std::size_t width_ = 0;        // destinations
  std::vector<Bytes> contexts_;  // those that differ
  /// For each of them and each destination: the extent of the run, and later where it goes on.
  std::vector<std::uint64_t> cells_;
  std::vector<std::size_t> switches_;  // for each context in turn, the first of its cells
  std::size_t last_context_ = 0;

  std::vector<std::byte> bundle_;
  std::size_t size_ = 0;
  std::vector<Pinnable*> pins_;
};

}  // namespace lamellar::detail
