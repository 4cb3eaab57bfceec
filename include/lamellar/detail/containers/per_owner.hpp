#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace lamellar::detail {

/// A batch for each owner that a call names. The others cost four bytes each.
template <class Batch>
class PerOwner {
 public:
  explicit PerOwner(std::size_t owners) : places_(owners) {}

  /// Valid until the next call.
  Batch& operator[](std::size_t owner) {
    if (places_[owner] == 0) {
      named_.emplace_back(owner, Batch{});
      places_[owner] = static_cast<std::uint32_t>(named_.size());
    }
    return named_[places_[owner] - 1].second;
  }

  /// The owners and their batches, from `first` on and round again.
  std::vector<std::pair<std::size_t, Batch>> take_from(std::size_t first) && {
    std::ranges::sort(named_, {}, [first](const auto& each) {
      return std::pair(each.first < first, each.first);
    });
    return std::move(named_);
  }

 private:
  std::vector<std::uint32_t> places_;  // in `named_`, from 1
  std::vector<std::pair<std::size_t, Batch>> named_;
};

}  // namespace lamellar::detail
