#pragma once

#include <algorithm>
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
    Ranked lower;
    Ranked upper;
  };

  /// Some of a thread's unions, by their lower keys. The highest keys, through which most paths
  /// lead, have about a place each. All others share a few, which serve those with many edges.
  class Recent {
   public:
    Recent(const ForestPart& part, std::uint64_t clears, Ranked any)
        : clears(clears), part_(part), none_{std::move(any), {}} {
      ++none_.lower.rank;  // so that no key is equal to it
      review();
    }

    [[nodiscard]] Sent& place_of(const Ranked& key) noexcept {
      const std::size_t among_highest = shared_places + (~key.rank >> shift_);
      return places_[among_highest < places_.size() ? among_highest : key.rank % shared_places];
    }

    /// Ends the life of what `place_of` has given.
    void count_miss() {
      constexpr std::uint64_t misses_per_review = 4096;
      if (++misses_ % misses_per_review == 0) [[unlikely]] {
        review();
      }
    }

    const std::uint64_t clears;  ///< It is void after another.

   private:
    static constexpr std::size_t shared_places = 256;
    static constexpr std::size_t least_places = 1024;
    static constexpr std::size_t keys_per_place = 32;  // of a thread's share of the part

    [[gnu::noinline]] void review() {
      const std::size_t keys = part_.size();
      shift_ = std::countl_zero(std::uint64_t{keys * part_.team_state().size} | least_places);
      const std::size_t places =
          std::max(least_places, std::bit_floor(keys / part_.recent_.size() / keys_per_place));
      if (places > places_.size()) places_.assign(places, none_);
    }

    const ForestPart& part_;
    Sent none_;
    std::vector<Sent> places_;
    int shift_ = 0;  // leaves a number for each key of the team
    std::uint64_t misses_ = 0;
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
      forest.post_step(lower, higher);
      // That may have found a higher key, which is joined to both by keys that outrank this one.
      parent = std::move(higher.key);
    }
  };

  [[gnu::always_inline]] static void put_in_order(Ranked& lower, Ranked& upper) {
    const bool are_reversed = upper < lower;
    swap_if(are_reversed, lower.rank, upper.rank);
    swap_if(are_reversed, lower.key, upper.key);
  }

  [[gnu::always_inline]] void post_step(Ranked& lower, Ranked& upper) {
    try {
      if (!shorten(lower, upper)) return;
      OwnVisit<Map, Link, void, K>::post(*this, this->owner_by_hash(std::rotl(lower.rank, 32)),
                                         lower.key, Link{}, upper.key);
    } catch (...) {
      if (current_thread_index != users_thread) recent_[current_thread_index].reset();
      throw;
    }
  }

  /// Takes those steps of a union that follow from some that this thread has sent, so that the keys
  /// near a root, and those with many edges, get few messages. False if none is left.
  [[gnu::always_inline]] bool shorten(Ranked& lower, Ranked& upper) {
    const std::size_t thread = current_thread_index;
    if (thread == users_thread) return true;
    // Relaxed is enough, as a quiesce lies between a `clear` and the unions that must follow it.
    const std::uint64_t clears = clears_.load(std::memory_order_relaxed);
    std::unique_ptr<Recent>& own = recent_[thread];
    if (!own || own->clears != clears) [[unlikely]] {
      own = std::make_unique<Recent>(*this, clears, lower);
    }
    for (;;) {
      Sent& sent = own->place_of(lower);
      if (!(sent.lower == lower)) {
        sent = {lower, upper};
        own->count_miss();
        return true;
      }
      if (upper == lower || upper == sent.upper) return false;
      if (sent.upper == lower) {
        sent.upper = upper;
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
