#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/handle.hpp>
#include <lamellar/distribution.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Divides numbers below 2^63 by one divisor, with a multiplication (Granlund and Montgomery).
class Divisor {
  __extension__ using Wide = unsigned __int128;

 public:
  explicit Divisor(std::uint64_t divisor) noexcept
      : shift_(static_cast<unsigned>(std::bit_width(divisor - 1))),
        multiplier_(
            static_cast<std::uint64_t>(((Wide{1} << (63 + shift_)) + divisor - 1) / divisor)) {}

  [[nodiscard]] std::uint64_t divide(std::uint64_t number) const noexcept {
    return static_cast<std::uint64_t>(Wide{multiplier_} * (number << 1) >> 64) >> shift_;
  }

  /// The same where both are below 2^31, in a form that vector instructions have.
  [[nodiscard]] std::uint32_t divide(std::uint32_t number) const noexcept {
    return static_cast<std::uint32_t>(std::uint64_t{narrow_multiplier()} * (number << 1) >> 32) >>
           shift_;
  }
  [[nodiscard]] std::uint32_t narrow_multiplier() const noexcept {
    return static_cast<std::uint32_t>(((multiplier_ - 1) >> 32) + 1);
  }
  [[nodiscard]] unsigned shift() const noexcept { return shift_; }

 private:
  unsigned shift_;
  std::uint64_t multiplier_;
};

/// Where an element is.
template <class Word>
struct LocationIn {
  Word owner;
  Word offset;
};
using Location = LocationIn<std::size_t>;

/// Elements of one part that lie at even distances, both there and in the array.
struct Stretch {
  /// Removes and gives up to that many elements.
  Stretch take_front(std::size_t most) noexcept {
    const Stretch front{offset, index, std::min(most, count), offset_step, index_step};
    offset += front.count * offset_step;
    index += front.count * index_step;
    count -= front.count;
    return front;
  }

  std::size_t offset;
  std::size_t index;
  std::size_t count;
  std::size_t offset_step;
  std::size_t index_step;
};

/// Maps an array's indices to its members' parts and back. Within a part, both rise together.
class LAMELLAR_EXPORT Layout {
 public:
  /// `counts` has the members' lengths for an irregular distribution, and is otherwise not read.
  Layout(std::size_t size, std::size_t members, Distribution distribution,
         const std::vector<std::size_t>& counts = {});

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t members() const noexcept { return members_; }
  [[nodiscard]] std::size_t local_size(Pe rank) const noexcept { return offset_from(rank, size_); }
  [[nodiscard]] std::size_t largest_part() const noexcept;

  /// Whether each member holds one run of indices, in rank order.
  [[nodiscard]] bool is_in_rank_order() const noexcept { return block_ == 0 || members_ == 1; }

  /// The length of what is dealt in turns; 0 where nothing is.
  [[nodiscard]] std::size_t block_length() const noexcept { return block_; }

  /// How many of a member's elements come before an index.
  [[nodiscard]] std::size_t offset_from(Pe rank, std::size_t index) const noexcept;

  /// The offsets of a member's elements among some indices.
  [[nodiscard]] View share(Pe rank, View indices) const noexcept {
    const std::size_t first = offset_from(rank, indices.begin);
    return {first, offset_from(rank, indices.begin + indices.size) - first};
  }

  /// Calls `visit(rank, offsets)` for each member that holds any of the indices.
  void for_each_share(View indices, FunctionRef<void(Pe, View)> visit) const;

  /// Covers some of a member's offsets, in order, with stretches whose `offset_step` is 1.
  void for_each_stretch(Pe rank, View offsets, FunctionRef<void(const Stretch&)> visit) const;

  /// A member's elements among the indices from `first_index`.
  struct Share {
    Pe rank;
    View offsets;
    std::size_t first_index;
  };

  /// Calls `copy(in_share, in_range, bytes)` with byte offsets, for all the elements of a share.
  template <class Copy>
  void for_each_run(const Share& share, std::size_t element_size, Copy copy) const {
    for_each_stretch(share.rank, share.offsets, [&](const Stretch& stretch) {
      const std::size_t in_share = (stretch.offset - share.offsets.begin) * element_size;
      const std::size_t in_range = (stretch.index - share.first_index) * element_size;
      if (stretch.index_step == 1) return copy(in_share, in_range, stretch.count * element_size);
      for (std::size_t i = 0; i < stretch.count; ++i) {
        copy(in_share + i * element_size, in_range + i * stretch.index_step * element_size,
             element_size);
      }
    });
  }

  /// Whether a locator can work in 32 bits.
  [[nodiscard]] bool is_narrow() const noexcept { return size_ >> 31 == 0; }

  /// A division of an index, whose quotient and remainder are its owner and its offset.
  struct Division {
    std::size_t divisor;
    Divisor by;
    bool is_quotient_owner;
  };
  /// Only cyclic layouts, and blocks of one length, have one.
  [[nodiscard]] std::optional<Division> as_division() const noexcept {
    if (block_ == 1) return Division{members_, by_members_, false};
    if (block_ == 0 && starts_.empty() && longer_ == 0) return Division{share_, by_short_, true};
    return std::nullopt;
  }

  /// Calls `use` with a function from index to location, so that a loop can hold the one it needs.
  /// The function owns what it reads, which lets the loop keep that in registers.
  template <class Word = std::size_t, class Use>
  [[gnu::always_inline]] decltype(auto) with_locator(Use use) const {
    using At = LocationIn<Word>;
    const auto members = static_cast<Word>(members_);
    const auto share = static_cast<Word>(share_);
    if (const std::optional<Division> division = as_division()) {
      const auto divide = [divisor = static_cast<Word>(division->divisor),
                           by = division->by](Word index) {
        const Word quotient = by.divide(index);
        return At{quotient, index - quotient * divisor};
      };
      if (division->is_quotient_owner) return use(divide);
      return use([divide](Word index) {
        const auto [offset, owner] = divide(index);
        return At{owner, offset};
      });
    }
    if (block_ != 0) {
      return use([members, length = static_cast<Word>(block_), by_length = by_short_,
                  by = by_members_](Word index) {
        const Word block = by_length.divide(index);
        const Word turn = by.divide(block);
        return At{block - turn * members, index - (block - turn) * length};
      });
    }
    if (!starts_.empty()) {
      return use([first = starts_.data(), end = starts_.data() + members_](Word index) {
        const std::size_t* const start = std::upper_bound(first, end, index) - 1;
        return At{static_cast<Word>(start - first), static_cast<Word>(index - *start)};
      });
    }
    return use([share, longer = static_cast<Word>(longer_), by_short = by_short_,
                by_long = by_long_](Word index) {
      // Among the longer parts the first is right and the larger, and after them the second.
      const Word owner =
          std::max(by_long.divide(index), by_short.divide(index - std::min(index, longer)));
      return At{owner, index - owner * share - std::min(owner, longer)};
    });
  }

  [[nodiscard, gnu::always_inline]] Location locate(std::size_t index) const noexcept {
    return with_locator([index](auto locator) { return locator(index); });
  }

  [[nodiscard]] std::size_t index_of(Location location) const noexcept;

 private:
  /// A member's first index, in a layout that gives each member one contiguous run.
  [[nodiscard]] std::size_t start(Pe rank) const noexcept {
    return starts_.empty() ? rank * share_ + std::min(rank, longer_) : starts_[rank];
  }

  std::size_t size_;
  std::size_t members_;
  std::size_t block_;                // the length of what is dealt in turns; 0 where nothing is
  std::size_t share_;                // of a member that is not one of the longer
  std::size_t longer_;               // how many members hold one more
  std::vector<std::size_t> starts_;  // of irregular parts, and then the size
  Divisor by_members_;
  Divisor by_short_;
  Divisor by_long_;
};

}  // namespace lamellar::detail
