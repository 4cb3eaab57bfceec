#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include <lamellar/detail/containers/sparse_part.hpp>

namespace lamellar::detail {

/// A `memcpy` that is inline for the sizes of numbers.
[[gnu::always_inline]] inline void copy_element(void* to, const void* from, std::size_t size) {
  if (size == sizeof(std::uint64_t)) {
    std::memcpy(to, from, sizeof(std::uint64_t));
  } else if (size == sizeof(std::uint32_t)) {
    std::memcpy(to, from, sizeof(std::uint32_t));
  } else {
    std::memcpy(to, from, size);
  }
}

/// The entries of a matrix that one member holds while it is assembled. The places and the values
/// are kept apart and moved in turn, so that only half of them is ever held twice.
class SparseEntries {
 public:
  explicit SparseEntries(const SparseShape& shape)
      : shape_(shape), is_wide_((shape.rows | shape.cols) >> 32 != 0) {}

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint64_t row(std::size_t entry) const noexcept { return index(2 * entry); }
  [[nodiscard]] std::uint64_t col(std::size_t entry) const noexcept { return index(2 * entry + 1); }

  /// Throws Error for a place outside the matrix.
  void add(std::uint64_t row, std::uint64_t col, const void* value);

  /// Collective. Leaves each member a band of rows, in order and with one entry for each place.
  /// Gives where the bands start, and then the end.
  std::vector<std::uint64_t> distribute(TeamState& team, Call call, CombineValues combine);

  Pages take_values() noexcept { return std::move(values_); }

 private:
  /// For each member and then for the end: its first row, and the entries of all before that.
  struct Bands {
    std::vector<std::uint64_t> starts;
    std::vector<std::uint64_t> before;
  };

  [[nodiscard]] std::uint64_t index(std::size_t at) const noexcept {
    return is_wide_ ? places_.as<std::uint64_t>()[at] : places_.as<std::uint32_t>()[at];
  }
  [[nodiscard]] std::size_t place_size() const noexcept { return is_wide_ ? 16 : 8; }
  [[nodiscard]] std::byte* value(std::size_t entry) const noexcept {
    return values_.as<>().data() + entry * shape_.value.size;
  }
  [[nodiscard]] bool is_before(std::size_t a, std::size_t b) const noexcept {
    return row(a) != row(b) ? row(a) < row(b) : col(a) < col(b);
  }
  [[nodiscard]] bool is_sorted(Slice run) const noexcept;
  void set_place(std::size_t entry, std::uint64_t row, std::uint64_t col) noexcept;

  void sort(const TeamState& team);
  void sort_buckets(std::span<const std::size_t> edges);
  void combine_repeats(CombineValues combine);
  [[nodiscard]] std::size_t count_before(std::uint64_t first_row) const;
  [[nodiscard]] Bands find_bands(TeamState& team, Call call) const;
  void move_to(TeamState& team, Call call, const Bands& bands);

  const SparseShape shape_;
  const bool is_wide_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  Pages places_;
  Pages values_;
};

}  // namespace lamellar::detail
