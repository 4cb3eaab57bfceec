#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace lamellar::detail {

/// Combines a sequence of values in order, but as a balanced tree. The rounding error of a sum then
/// grows with the logarithm of their number, and not with that number.
template <class T, class Join>
class Pairwise {
 public:
  explicit Pairwise(Join join) : join_(std::move(join)) {}

  void add(T value) {
    for (std::size_t carries = count_++; (carries & 1) != 0; carries >>= 1)
      value = join_last(std::move(value));
    subtrees_.push_back({std::move(value)});
  }

  /// All that were added, and then `last`.
  [[nodiscard]] T finish(T last) {
    while (!subtrees_.empty()) last = join_last(std::move(last));
    return last;
  }

 private:
  struct Subtree {
    T value;
  };

  T join_last(T higher) {
    T lower = std::move(subtrees_.back().value);
    subtrees_.pop_back();
    return join_(std::move(lower), std::move(higher));
  }

  Join join_;
  std::vector<Subtree> subtrees_;
  std::size_t count_ = 0;
};

}  // namespace lamellar::detail
