#include <algorithm>

#include <doctest/doctest.h>

#include "lib/membership/peer_info.hpp"

using namespace lamellar::detail;

namespace {

struct Wish {
  std::vector<std::uint16_t> cpus;
  std::uint64_t threads = 0;
  CpuQuota quota{};
};

std::vector<PeerInfo> peers_with(const std::vector<Wish>& wishes) {
  std::vector<PeerInfo> peers(wishes.size());
  for (std::size_t pe = 0; pe < peers.size(); ++pe) {
    peers[pe].cpus = wishes[pe].cpus;
    peers[pe].threads = wishes[pe].threads;
    peers[pe].quota = wishes[pe].quota;
  }
  return peers;
}

/// That of the first PE.
std::size_t pes_per_cpu(const std::vector<Wish>& wishes) {
  const std::vector<PeerInfo> peers = peers_with(wishes);
  return CpuShares(peers).pes_per_cpu(peers.front());
}

/// Each PE's workers, negative where it is oversubscribed.
std::vector<int> workers(const std::vector<Wish>& wishes) {
  const std::vector<PeerInfo> peers = peers_with(wishes);
  const CpuShares shares(peers);
  std::vector<int> counts(peers.size());
  std::ranges::transform(peers, counts.begin(), [&](const PeerInfo& info) {
    return static_cast<int>(shares.threads(info)) * (shares.oversubscribed(info) ? -1 : 1);
  });
  return counts;
}

}  // namespace

TEST_CASE("the default worker count follows the mask, and PEs that share one divide it") {
  const std::vector<std::uint16_t> six{0, 1, 2, 3, 4, 5};
  CHECK(workers({{{1, 3}}}) == std::vector{2});
  CHECK(workers({{{1, 3}}, {{0, 2, 4}}}) == std::vector{2, 3});
  CHECK(workers({{{1, 3}}, {{1, 3}}}) == std::vector{1, 1});
  CHECK(workers({{six}, {six}, {six}}) == std::vector{2, 2, 2});
  CHECK(workers({{{1, 3}}, {{1, 3}}, {{1, 3}}}) == std::vector{-1, -1, -1});
  CHECK(workers({{{1, 3}, 3}, {{0, 2}}}) == std::vector{-3, 2});
}

TEST_CASE("the PEs of a cgroup divide its quota") {
  const std::vector<std::uint16_t> six{0, 1, 2, 3, 4, 5};
  CHECK(workers({{six, 0, {4.5, 1}}}) == std::vector{4});
  CHECK(workers({{six, 0, {4, 1}}, {six, 0, {4, 1}}}) == std::vector{2, 2});
  CHECK(workers({{six, 0, {1, 1}}, {six, 0, {64, 2}}}) == std::vector{1, 3});
  CHECK(workers({{six, 0, {0.5, 1}}}) == std::vector{-1});
  CHECK(workers({{six, 3, {2, 1}}}) == std::vector{-3});
}

TEST_CASE("PEs take turns on a CPU only where they share one, whatever their workers") {
  CHECK(pes_per_cpu({{{0}}, {{1}}, {{2}}}) == 1);
  CHECK(pes_per_cpu({{{0, 1}, 32}}) == 1);
  CHECK(pes_per_cpu(std::vector(3, Wish{{0, 1}})) == 1);
  CHECK(pes_per_cpu(std::vector(9, Wish{{0, 1, 2}})) == 3);
  CHECK(pes_per_cpu(std::vector(64, Wish{{0, 1}})) == 32);
  CHECK(pes_per_cpu(std::vector(4, Wish{{0, 1, 2, 3}, 0, {2, 1}})) == 1);
}
