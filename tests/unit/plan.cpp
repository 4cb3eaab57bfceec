#include "lib/collectives/plan.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include <doctest/doctest.h>
#include <fmt/format.h>

using namespace lamellar;
using namespace lamellar::detail;

namespace {

/// Whose values an element holds, in the order of combination.
using Heard = std::vector<Pe>;

Heard ranks_below(Pe end) {
  Heard ranks(end);
  std::iota(ranks.begin(), ranks.end(), Pe{0});
  return ranks;
}

/// Runs every member's plan on `count` elements, and fails if they block or leave a message.
class Simulation {
 public:
  struct Member {
    std::vector<Heard> elements;
    std::set<Pe> heard_from;
    std::size_t steps = 0;    ///< The longest chain of messages that ends here.
    std::uint64_t moved = 0;  ///< Elements sent and received.
    std::set<Pe> addresses{};
    bool landing_is_full = false;
    bool has_returned = false;
    std::map<Pe, std::size_t> staged_reads{};  ///< From each peer.
  };

  Simulation(std::size_t size, std::uint64_t count, const std::function<Plan(RankInfo)>& plan_of) {
    std::vector<Plan> plans;
    for (Pe rank = 0; rank < size; ++rank) {
      plans.push_back(plan_of({rank, size}));
      members.push_back({std::vector(count, Heard{rank}), {rank}});
    }
    for (bool any = true; std::exchange(any, false);) {
      for (Pe rank = 0; rank < size; ++rank) {
        while (!plans[rank].empty() && advance(rank, plans[rank])) any = true;
      }
    }
    REQUIRE(std::ranges::all_of(plans, &Plan::empty));
    REQUIRE(in_flight_.empty());
  }

  template <class T>
  [[nodiscard]] T most(T Member::* field) const {
    return std::ranges::max(members, {}, field).*field;
  }

  std::vector<Member> members;

 private:
  bool advance(Pe rank, Plan& plan) {
    Member& self = members[rank];
    Round& round = plan.front();
    const bool sends = !round.sends.empty();
    for (const SendRecv& move : std::exchange(round.sends, {})) {
      in_flight_[{rank, move.peer, move.tag}] = {self, move};
      self.moved += move.slice.size();
      if (move.way == SendKind::put) put(rank, move);
      if (move.way == SendKind::staged) use_staging_buffer(rank, move.peer, true);
    }
    const auto has_come = [&](const SendRecv& move) {
      return in_flight_.contains({move.peer, rank, move.tag});
    };
    if (!std::ranges::all_of(round.receives, has_come)) return sends;
    // They may come in any order, so the addresses are taken last.
    std::ranges::partition(round.receives,
                           [](const SendRecv& move) { return move.way != SendKind::lends; });
    for (const SendRecv& move : round.receives) receive(rank, move);
    plan.erase(plan.begin());
    self.has_returned = plan.empty();
    return true;
  }

  void receive(Pe rank, const SendRecv& move) {
    Member& self = members[rank];
    auto [sender, sent] = std::move(in_flight_.extract({move.peer, rank, move.tag}).mapped());
    const Slice slice = sent.slice;
    REQUIRE(sent.way == move.way);
    REQUIRE(slice.size() == move.slice.size());
    if (move.way == SendKind::staged) use_staging_buffer(rank, move.peer, false);
    if (move.way == SendKind::lends) self.addresses.insert(move.peer);
    if (move.way == SendKind::get)
      REQUIRE((self.addresses.contains(move.peer) && !members[move.peer].has_returned));
    if (move.way == SendKind::put && move.merge != Merge::replace) self.landing_is_full = false;
    for (std::size_t i = 0; i < slice.size(); ++i) {
      Heard& own = self.elements[move.slice.begin + i];
      const Heard& other = sender.elements[slice.begin + i];
      // What is not in a message may be read as late as this.
      if (move.way != SendKind::carries && move.way != SendKind::staged)
        REQUIRE(other == members[move.peer].elements[slice.begin + i]);
      if (move.way == SendKind::put && move.merge == Merge::replace) continue;
      if (move.merge == Merge::replace) own.clear();
      own.insert(move.merge == Merge::before ? own.begin() : own.end(), other.begin(), other.end());
    }
    self.heard_from.merge(sender.heard_from);
    self.steps = std::max(self.steps, sender.steps + 1);
    self.moved += slice.size();
  }

  /// A member writes to the buffer that it holds, and to read swaps that for the other.
  void use_staging_buffer(Pe rank, Pe peer, bool writes) {
    std::size_t& swaps = members[rank].staged_reads[peer];
    swaps += writes ? 0 : 1;
    const std::pair buffer = swaps % 2 == 0 ? std::pair(rank, peer) : std::pair(peer, rank);
    REQUIRE(!members[buffer.first].has_returned);
    REQUIRE(std::exchange(is_full_[buffer], writes) != writes);
  }

  /// It lands as early as it can.
  void put(Pe rank, const SendRecv& move) {
    Member& target = members[move.peer];
    REQUIRE(members[rank].addresses.contains(move.peer));
    if (move.merge != Merge::replace) {
      REQUIRE(!std::exchange(target.landing_is_full, true));
      return;
    }
    for (std::size_t i = move.slice.begin; i < move.slice.end; ++i)
      target.elements[i] = members[rank].elements[i];
  }

  std::map<std::tuple<Pe, Pe, std::uint32_t>, std::pair<Member, SendRecv>> in_flight_;
  std::map<std::pair<Pe, Pe>, bool> is_full_;  // staging buffers, by their owner and its peer
};

using Member = Simulation::Member;

constexpr std::uint64_t bulk_count = 64;

/// Hosts of `per_host` members, with one route inside each and another between them.
struct CopyModes {
  DirectCopyMode near;
  DirectCopyMode far;
  std::size_t per_host;

  [[nodiscard]] Bulk bulk(RankInfo member) const {
    const auto is_near = [*this, member](Pe rank) {
      return rank / per_host == member.rank / per_host;
    };
    return {bulk_count, near == DirectCopyMode::none ? 3U : 1U,
            [*this, is_near](Pe rank) { return is_near(rank) ? near : far; }, is_near, 5};
  }
};

}  // namespace

TEST_CASE("in a dissemination every member hears from every member") {
  for (std::size_t size = 1; size <= 24; ++size) {
    for (std::size_t partners = 1; partners <= size + 1; ++partners) {
      const Simulation run(size, 0,
                           [=](RankInfo member) { return plan_dissemination(member, partners); });
      for (const Member& member : run.members) REQUIRE(member.heard_from.size() == size);
    }
  }
  CHECK(plan_dissemination({0, 27}, 2).size() == 3);
  CHECK(plan_dissemination({0, 27}, 1).size() == 5);
}

TEST_CASE("doubling gives every member each value once, in rank order") {
  for (std::size_t size = 1; size <= 70; ++size) {
    for (const Member& member : Simulation(size, 1, [](RankInfo member) {
                                  return plan_doubling(member, {0, 1});
                                }).members) {
      REQUIRE(member.elements.front() == ranks_below(size));
    }
  }
}

namespace {

/// Calls `check(hierarchy, size)` for teams on hosts of many equal and unequal sizes.
void for_many_hierarchies(const std::function<void(const Hierarchy&, std::size_t)>& check) {
  for (std::size_t size = 2; size <= 26; ++size) {
    for (std::size_t per_host = 2; per_host <= 9; ++per_host) {
      check(Hierarchy(size, [=](Pe rank) { return rank / per_host; }), size);
      check(Hierarchy(size, [=](Pe rank) { return rank * rank / (size * per_host / 2); }), size);
    }
  }
}

/// How a member brackets the values in a reduction.
std::string bracketing(const std::vector<Plan>& plans, Pe rank, std::size_t rounds) {
  std::string value = std::to_string(rank);
  for (const Round& round : std::span(plans[rank]).first(rounds)) {
    for (const SendRecv& move : round.receives) {
      const auto sends_it = [&](const Round& theirs) {
        return std::ranges::any_of(theirs.sends, [&](const SendRecv& sent) {
          return sent.peer == rank && sent.tag == move.tag;
        });
      };
      const Plan& peer = plans[move.peer];
      const std::string other =
          bracketing(plans, move.peer,
                     static_cast<std::size_t>(std::ranges::find_if(peer, sends_it) - peer.begin()));
      value = move.merge == Merge::replace  ? other
              : move.merge == Merge::before ? fmt::format("({} {})", other, value)
                                            : fmt::format("({} {})", value, other);
    }
  }
  return value;
}

}  // namespace

TEST_CASE("on any hosts a reduction brackets its values as it does on one") {
  for_many_hierarchies([](const Hierarchy& hierarchy, std::size_t size) {
    std::vector<Plan> flat;
    std::vector<Plan> by_hosts;
    for (Pe rank = 0; rank < size; ++rank) {
      flat.push_back(plan_doubling({rank, size}, {0, 1}));
      by_hosts.push_back(plan_doubling({rank, size, &hierarchy}, {0, 1}));
    }
    for (Pe rank = 0; rank < size; ++rank) {
      REQUIRE(bracketing(by_hosts, rank, by_hosts[rank].size()) ==
              bracketing(flat, 0, flat[0].size()));
    }
  });
}

TEST_CASE("on any hosts the other plans reach every member") {
  for_many_hierarchies([](const Hierarchy& hierarchy, std::size_t size) {
    const auto run = [&](std::uint64_t count, const std::function<Plan(RankInfo)>& plan) {
      return Simulation(size, count,
                        [&](RankInfo member) { return plan({member.rank, size, &hierarchy}); })
          .members;
    };
    for (const Member& member : run(0, [](RankInfo own) { return plan_dissemination(own, 2); }))
      REQUIRE(member.heard_from.size() == size);
    const std::vector<Member> gathered = run(size, plan_all_gather);
    for (Pe rank = 0; rank < size; ++rank) {
      for (std::size_t i = 0; i < size; ++i)
        REQUIRE(gathered[rank].elements[i] == Heard{(rank + i) % size});
    }

    const Pe root = size * 2 / 3;
    const Bulk bulk{5, 2, [](Pe /*rank*/) { return DirectCopyMode::copy; }};
    for (const Member& member :
         run(5, [&](RankInfo own) { return plan_broadcast(own, bulk, root); }))
      REQUIRE(member.elements == std::vector(5, Heard{root}));
  });
}

TEST_CASE("a large broadcast enters each host once") {
  const Hierarchy hierarchy(30, [](Pe rank) { return rank / 6; });
  std::size_t entries = 0;
  for (Pe rank = 0; rank < 30; ++rank) {
    for (const Round& round : plan_broadcast({rank, 30, &hierarchy}, {1, 9, {}}, 14)) {
      entries += std::ranges::count_if(
          round.sends, [=](const SendRecv& move) { return move.peer / 6 != rank / 6; });
    }
  }
  CHECK(entries == 4);
}

TEST_CASE("small data takes a number of steps that grows as log P") {
  const std::vector<std::function<Plan(RankInfo)>> plans{
      [](RankInfo member) { return plan_doubling(member, {0, 1}); },
      plan_all_gather,
      plan_all_to_all,
      [](RankInfo member) { return plan_broadcast(member, {1, 9, {}}, 0); },
      [](RankInfo member) { return plan_scan(member, {1, 9, {}}, true); },
      [](RankInfo member) { return plan_gather(member, 1); },
      [](RankInfo member) { return plan_scatter(member, 1); }};
  for (const std::size_t size : {2, 7, 32, 45}) {
    for (const auto& plan : plans)
      CHECK(Simulation(size, size, plan).most(&Member::steps) <= std::bit_width(size) + 1);
  }
}

TEST_CASE("no message of a large reduction holds more than a segment") {
  for (const Wanted wanted : {Wanted{}, {Wanted::By::root, 1}, {Wanted::By::shares}}) {
    for (Pe rank = 0; rank < 5; ++rank) {
      for (const Round& round : plan_halving({rank, 5}, {1000, 7, {}}, wanted)) {
        for (const SendRecv& move : round.sends) REQUIRE(move.slice.size() <= 7);
      }
    }
  }
}

TEST_CASE("with large data no member moves more than a few times its size") {
  CopyModes routes{DirectCopyMode::none, DirectCopyMode::none, 1};
  SUBCASE("in messages") {}
  SUBCASE("by notifying puts") { routes = {DirectCopyMode::copy, DirectCopyMode::put_notify, 1}; }
  SUBCASE("on one host") { routes = {DirectCopyMode::copy, DirectCopyMode::none, 21}; }
  SUBCASE("on one host that allows no copies") {
    routes = {DirectCopyMode::none, DirectCopyMode::none, 21};
  }
  SUBCASE("on hosts, by notifying puts") {
    routes = {DirectCopyMode::copy, DirectCopyMode::put_notify, 3};
  }
  SUBCASE("on hosts, in messages") { routes = {DirectCopyMode::copy, DirectCopyMode::none, 2}; }
  for (std::size_t size = 1; size <= 21; ++size) {
    CAPTURE(size);
    const Pe root = size / 2;
    const auto check = [&](std::uint64_t times, const std::function<Plan(RankInfo)>& plan,
                           auto expected) {
      const Simulation run(size, bulk_count, plan);
      CHECK(run.most(&Member::moved) <= times * bulk_count);
      for (Pe rank = 0; rank < size; ++rank) {
        for (std::size_t i = 0; i < bulk_count; ++i) {
          if (const std::optional<Heard> heard = expected(rank, i))
            REQUIRE(run.members[rank].elements[i] == heard);
        }
      }
    };
    const auto all_if = [=](bool wanted) {
      return wanted ? std::optional(ranks_below(size)) : std::nullopt;
    };
    check(
        6, [=](RankInfo member) { return plan_halving(member, routes.bulk(member), {}); },
        [&](Pe, std::size_t) { return all_if(true); });
    check(
        4,
        [=](RankInfo member) {
          return plan_halving(member, routes.bulk(member), {Wanted::By::root, root});
        },
        [&](Pe rank, std::size_t) { return all_if(rank == root); });
    check(
        4,
        [=](RankInfo member) {
          return plan_halving(member, routes.bulk(member), {Wanted::By::shares});
        },
        [&](Pe rank, std::size_t i) {
          const Slice share = Slice::share(bulk_count, size, rank);
          return all_if(share.begin <= i && i < share.end);
        });
    check(
        3, [=](RankInfo member) { return plan_broadcast(member, routes.bulk(member), root); },
        [=](Pe, std::size_t) { return Heard{root}; });
    check(
        2, [=](RankInfo member) { return plan_scan(member, routes.bulk(member), false); },
        [](Pe rank, std::size_t) { return ranks_below(rank + 1); });
  }
}

TEST_CASE("a pairwise exchange delivers blocks of any sizes, however each pair copies") {
  constexpr std::uint64_t room = 70;  // for each pair, and over two chunks of direct copies
  std::mt19937 random(1);
  for (unsigned trial = 0; trial < 60; ++trial) {
    const std::size_t size = 2 + trial % 4;
    const std::uint64_t largest = trial % 3 == 0 ? 2 : room;
    std::vector<std::uint64_t> sizes(size * size);
    for (std::uint64_t& each : sizes) each = random() % 2 == 0 ? 0 : random() % (largest + 1);
    const auto block = [&](Pe from, Pe to) {
      const std::size_t pair = from * size + to;
      return Slice{pair * room, pair * room + (from != to ? sizes[pair] : 0)};
    };
    const Simulation run(size, size * size * room, [&](RankInfo own) {
      const auto mode = [&](Pe peer, std::uint64_t count) {
        return static_cast<DirectCopyMode>(count < 2 ? 0 : (own.rank + peer + trial / 4) % 3);
      };
      const auto to = [&](Pe peer) { return block(own.rank, peer); };
      const auto from = [&](Pe peer) { return block(peer, own.rank); };
      return after_handshake(own, plan_pairwise(own, {to, from, largest, mode}, 1));
    });
    for (std::size_t pair = 0; pair < sizes.size(); ++pair) {
      const Slice slice = block(pair / size, pair % size);
      for (std::size_t i = slice.begin; i < slice.end; ++i)
        REQUIRE(run.members[pair % size].elements[i] == Heard{pair / size});
    }
  }
}
