#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/detail/containers/container_part.hpp>

namespace lamellar::detail {

/// NaNs go last.
struct Greatest {
  using is_transparent = void;

  template <std::totally_ordered V>
  bool operator()(const V& one, const V& other) const {
    return other < one || (is_nan(other) && !is_nan(one));
  }
};

/// `std::less<>` and its kin could compare either, and are taken for values.
template <class Before, class K, class V>
concept OrdersEntries = !requires { typename Before::is_transparent; } &&
                        std::predicate<Before&, const std::pair<K, V>&, const std::pair<K, V>&>;

template <class Before, class K, class V>
concept OrdersEntriesOrValues =
    OrdersEntries<Before, K, V> || std::predicate<Before&, const V&, const V&>;

/// A vector that a reduction takes whole.
template <class Entry>
struct Ranking {
  std::vector<Entry> entries;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(entries);
  }
};

/// Collective. Each member keeps a heap of its first `k` entries, and a reduction merges those.
template <class Part, class Before, class K = typename Part::Key, class V = typename Part::Value>
std::vector<std::pair<K, V>> top_k(Part& part, std::size_t k, Before before) {
  using Entry = std::pair<K, V>;
  // The first is an Entry, or a pair of references.
  const auto precedes = [&before](const auto& one, const Entry& other) -> bool {
    if constexpr (OrdersEntries<Before, K, V>) {
      const Entry& entry = one;
      const Entry& rival = other;
      if (before(entry, rival)) return true;
      if (before(rival, entry)) return false;
    } else {
      if (before(one.second, other.second)) return true;
      if (before(other.second, one.second)) return false;
    }
    return one.first < other.first;
  };
  Ranking<Entry> own;
  when_quiet(part, {.size = k, .call = Call::top_k}, [&] {
    const NoRuntimeCalls scope("the order of a top_k");
    std::vector<Entry>& heap = own.entries;
    part.scan([&](const K& key, const V& value) {
      if (heap.size() == k) {
        if (k == 0 || !precedes(std::pair<const K&, const V&>(key, value), heap.front())) return;
        std::pop_heap(heap.begin(), heap.end(), precedes);
        heap.pop_back();
      }
      heap.emplace_back(key, value);
      std::push_heap(heap.begin(), heap.end(), precedes);
    });
    std::sort_heap(heap.begin(), heap.end(), precedes);
    return 0U;
  });
  const auto join = [&](const Ranking<Entry>& one, const Ranking<Entry>& other) {
    Ranking<Entry> both;
    std::merge(one.entries.begin(), one.entries.end(), other.entries.begin(), other.entries.end(),
               std::back_inserter(both.entries), precedes);
    while (both.entries.size() > k) both.entries.pop_back();
    return both;
  };
  return all_reduce_now(part.team_state(), std::move(own), join, Call::top_k).entries;
}

}  // namespace lamellar::detail
