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
/// the chains of messages about log n long on any graph. The first message goes to the higher key,
/// so that it has an entry before it becomes a parent, and the lower one learns of its parent.
template <class K, class H>
class ForestPart : public MapPart<K, K, H> {
  using Map = MapPart<K, K, H>;

 public:
  /// Each edge looks up about three keys, so short probes are worth a fifth more memory.
  explicit ForestPart(const TeamState& team)
      : Map(team, MaxLoad::two_thirds), recent_(count_threads(team)) {}

  /// Joins the keys' sets, and adds those that are new. They may be one key.
  [[gnu::always_inline]] void post_union(const K& one, const K& other) {
    NoSuspendScope::check_send();
    Ranked lower(one);
    Ranked upper(other);
    put_in_order(lower, upper);
    with_recent(upper, [&](Recent* recent) __attribute__((always_inline)) {
      if (recent == nullptr || recent->note_visit(upper)) return post_link(upper, lower);
      if (recent->shorten(lower, upper)) post_link(lower, upper);
    });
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

  /// A union that a thread has sent. With equal keys it says only that the key has had a message.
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

    /// False if the key has had a message lately. Otherwise the caller must send it one.
    [[gnu::always_inline]] bool note_visit(const Ranked& key) {
      return find_or_add(key, key) == nullptr;
    }

    /// Takes those steps of a union that follow from some that were sent, so that the keys near a
    /// root, and those with many edges, get few messages. False if none is left to send.
    [[gnu::always_inline]] bool shorten(Ranked& lower, Ranked& upper) {
      prefetch_to_read(&place_of(upper));  // which the next step often needs
      for (;;) {
        Sent* const found = find_or_add(lower, upper);
        if (found == nullptr) return true;
        Sent& sent = *found;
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

    const std::uint64_t clears;  ///< It is void after another.

   private:
    static constexpr std::size_t shared_places = 256;
    static constexpr std::size_t least_places = 1024;
    static constexpr std::size_t keys_per_place = 64;  // of a thread's share of the part

    [[nodiscard]] Sent& place_of(const Ranked& key) noexcept {
      const std::size_t among_highest = shared_places + (~key.rank >> shift_);
      return places_[among_highest < places_.size() ? among_highest : key.rank % shared_places];
    }

    /// The last union with that lower key. If there is none, it keeps this one and gives null.
    [[gnu::always_inline]] Sent* find_or_add(const Ranked& lower, const Ranked& upper) {
      constexpr std::uint64_t misses_per_review = 4096;
      Sent& sent = place_of(lower);
      if (sent.lower == lower) return &sent;
      sent = {lower, upper};
      if (++misses_ % misses_per_review == 0) [[unlikely]] {
        review();
      }
      return nullptr;
    }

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
    void operator()(Map& map, const K& key, K& parent, bool is_new, K&& other) const {
      auto& forest = static_cast<ForestPart&>(map);
      if (is_new) parent = key;
      if (other == key || other == parent) return;
      const bool is_root = parent == key;
      Ranked lower(parent);
      Ranked upper(std::move(other));
      put_in_order(lower, upper);
      if (!is_root || upper.key == key) {
        forest.with_recent(lower, [&](Recent* recent) __attribute__((always_inline)) {
          if (recent == nullptr || recent->shorten(lower, upper)) forest.post_link(lower, upper);
        });
      }
      // That may have found a higher key, which is joined to the parent by keys that outrank this.
      parent = std::move(upper.key);
    }
  };

  [[gnu::always_inline]] static void put_in_order(Ranked& lower, Ranked& upper) {
    const bool are_reversed = upper < lower;
    swap_if(are_reversed, lower.rank, upper.rank);
    swap_if(are_reversed, lower.key, upper.key);
  }

  [[gnu::always_inline]] void post_link(const Ranked& to, const Ranked& other) {
    OwnVisit<Map, Link, void, K>::post(*this, this->owner_by_hash(std::rotl(to.rank, 32)), to.key,
                                       Link{}, other.key);
  }

  /// Calls `send` with this thread's unions, or on a thread of the program's with null. They are
  /// forgotten if it throws, as the last was not sent.
  [[gnu::always_inline]] void with_recent(const Ranked& any, std::invocable<Recent*> auto send) {
    const std::size_t thread = current_thread_index;
    Recent* recent = nullptr;
    if (thread != users_thread) {
      // Relaxed is enough, as a quiesce lies between a `clear` and the unions that must follow it.
      const std::uint64_t clears = clears_.load(std::memory_order_relaxed);
      std::unique_ptr<Recent>& own = recent_[thread];
      if (!own || own->clears != clears) [[unlikely]] {
        own = std::make_unique<Recent>(*this, clears, any);
      }
      recent = own.get();
    }
    try {
      send(recent);
    } catch (...) {
      if (current_thread_index != users_thread) recent_[current_thread_index].reset();
      throw;
    }
  }

  std::vector<std::unique_ptr<Recent>> recent_;  // by thread
  std::atomic<std::uint64_t> clears_{0};
};

}  // namespace lamellar::detail
