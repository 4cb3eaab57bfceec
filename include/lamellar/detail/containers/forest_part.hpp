#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/containers/visit.hpp>
#include <lamellar/detail/support/swap_if.hpp>

namespace lamellar::detail {

/// One PE's part of a DisjointSet: a map from each key to its parent, which for a root is itself.
///
/// A union is Rem's algorithm, with a message for each step. A parent always outranks its child, so
/// no order of the messages can make a cycle. Ranks come from the hash, which keeps the trees and
/// the chains of messages about log n long on any graph.
template <class K, class H>
class ForestPart : public MapPart<K, K, H> {
  using Map = MapPart<K, K, H>;

 public:
  explicit ForestPart(const TeamState& team) : Map(team), recent_(count_threads(team)) {}

  /// Joins the keys' sets, and adds those that are new. They may be one key.
  [[gnu::always_inline]] void post_union(const K& one, const K& other) {
    NoSuspendScope::check_send();
    Ranked lower(one);
    Ranked upper(other);
    put_in_order(lower, upper);
    post_step(lower, upper);
  }

  void clear() {
    ++clears_;
    Map::clear();
  }

 private:
  struct Ranked {
    Ranked() = default;
    /// Not by the half of the hash that chooses the owner, or one PE would have all the roots.
    explicit Ranked(K given)
        : rank(std::rotl(typename Map::Mixed{}(given), 32)), key(std::move(given)) {}

    bool operator<(const Ranked& other) const {
      if (rank == other.rank) [[unlikely]] {
        return key < other.key;
      }
      return rank < other.rank;
    }
    bool operator==(const Ranked& other) const { return rank == other.rank && key == other.key; }

    std::uint64_t rank = 0;
    K key{};
  };

  /// A union that a thread has sent.
  struct Sent {
    bool is_used = false;
    Ranked lower;
    Ranked upper;
  };
  struct Recent {
    std::uint64_t clears = 0;        ///< It is void after another.
    std::array<Sent, 256> unions{};  // more would save fewer messages than they cost cache misses
  };

  struct Link {
    void operator()(Map& map, const K& key, K& parent, bool is_new, K&& upper) const {
      auto& forest = static_cast<ForestPart&>(map);
      if (is_new) parent = key;
      if (upper == key || upper == parent) return;
      // A key that only becomes a parent may have no entry yet.
      Ranked lower(parent == key ? upper : parent);
      Ranked higher(std::move(upper));
      put_in_order(lower, higher);
      parent = higher.key;
      forest.post_step(lower, higher);
    }
  };

  [[gnu::always_inline]] static void put_in_order(Ranked& lower, Ranked& upper) {
    const bool are_reversed = upper < lower;
    swap_if(are_reversed, lower.rank, upper.rank);
    swap_if(are_reversed, lower.key, upper.key);
  }

  [[gnu::always_inline]] void post_step(Ranked& lower, Ranked& upper) {
    if (!shorten(lower, upper)) return;
    try {
      OwnVisit<Map, Link, void, K>::post(*this, this->owner_by_hash(std::rotl(lower.rank, 32)),
                                         lower.key, Link{}, upper.key);
    } catch (...) {
      if (current_thread_index != users_thread) recent_[current_thread_index].reset();
      throw;
    }
  }

  /// Takes those steps of a union that follow from the last few that this thread sent, so that the
  /// keys near a root, and those with many edges, get few messages. False if none is left.
  [[gnu::always_inline]] bool shorten(Ranked& lower, Ranked& upper) {
    const std::size_t thread = current_thread_index;
    if (thread == users_thread) return true;
    // Relaxed is enough, as a quiesce lies between a `clear` and the unions that must follow it.
    const std::uint64_t clears = clears_.load(std::memory_order_relaxed);
    std::unique_ptr<Recent>& own = recent_[thread];
    if (!own || own->clears != clears) [[unlikely]] {
      own = std::make_unique<Recent>();
      own->clears = clears;
    }
    for (auto& unions = own->unions;;) {
      Sent& sent = unions[lower.rank % unions.size()];
      const bool is_known = sent.lower == lower && sent.is_used;
      if (is_known && (upper == lower || upper == sent.upper)) return false;
      if (!is_known || sent.upper == lower) {
        sent = {true, lower, upper};
        return true;
      }
      if (sent.upper < upper) {
        lower = std::exchange(sent.upper, upper);
      } else {
        lower = std::exchange(upper, sent.upper);
      }
    }
  }

  std::vector<std::unique_ptr<Recent>> recent_;  // by thread
  std::atomic<std::uint64_t> clears_{0};
};

}  // namespace lamellar::detail
