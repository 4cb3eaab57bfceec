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

  /// What a sorted log will be like.
  struct Shape {
    std::size_t size = 0;  ///< As a bundle.
    std::size_t parcels = 0;
    Pe destination = 0;  ///< Of the last parcel.
    RunKind kind{};      ///< Of the last run.
  };

  /// The first step, for the log from `from` on. Both spans must last until the second.
  Shape measure(Bytes log, Position from, std::span<const std::uint32_t> destinations);

  /// The second. The one parcel of a bundle is a batch, if it is written without its header.
  void write(std::byte* to, bool has_parcel_headers);

  /// Each object once for each time that the bundle lists it.
  [[nodiscard]] std::span<Pinnable* const> pins() const noexcept { return pins_; }
  [[nodiscard]] std::size_t last_context() const noexcept { return last_context_; }

 private:
  void count(Bytes log, Position from);
  std::size_t cells_of(Bytes context);
  void lay_out(std::byte* bundle, bool has_parcel_headers);
  void copy_messages(std::byte* bundle);

  Bytes records_;
  std::span<const std::uint32_t> destinations_;
  std::vector<Bytes> contexts_;  // those that differ
  /// For each of them and each destination: the extent of the run, and later where it goes on.
  std::vector<std::uint64_t> cells_;
  std::vector<std::size_t> switches_;  // for each context in turn, the first of its cells
  std::size_t last_context_ = 0;

  std::vector<Pinnable*> pins_;
};

}  // namespace lamellar::detail
