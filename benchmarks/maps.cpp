// The hash map and the disjoint set, and tables that one core fills.
#include <bit>
#include <unordered_map>

#ifdef WITH_ABSEIL
#include <absl/container/flat_hash_map.h>
#endif

#include "benchmarks/measure.hpp"

namespace bench {
namespace {

using CountMap = lamellar::HashMap<std::uint64_t, std::uint64_t>;
using Keys = std::vector<std::uint64_t>;

enum class Start : std::uint8_t { empty, warm };

std::size_t passes(Start start) { return start == Start::empty ? 1 : runs; }

template <bool Combines, class Key>
Result count_keys(const World& world, const std::vector<Key>& keys, Start start) {
  const lamellar::HashMap<Key, std::uint64_t> counts(world);
  const auto run = [&] {
    for (const Key& key : keys) {
      if constexpr (Combines) {
        counts.post(lamellar::op::add, key, 1);
      } else {
        counts.post_visit(key, [](std::uint64_t& count) { ++count; });
      }
    }
    world.wait_all();
  };
  const Result result = rate(world, updates, run, [&] {
    if (start == Start::empty) counts.clear();
  });
  std::uint64_t total = 0;
  counts.for_each([&](const Key& /*key*/, std::uint64_t count) { total += count; });
  require(world.all_reduce(total, lamellar::op::sum) == passes(start) * updates * world.num_pes());
  return result;
}

template <class Table, class Key>
Result count_locally(const World& world, const std::vector<Key>& keys, Start start) {
  Table counts;
  const auto run = [&] {
    for (const Key& key : keys) ++counts[key];
  };
  const Result result = rate(world, updates, run, [&] {
    if (start == Start::empty) counts = Table();
  });
  std::uint64_t total = 0;
  for (const auto& entry : counts) total += entry.second;
  require(total == passes(start) * updates);
  return result;
}

Result find_keys(const World& world) {
  const Keys keys = random_indices(world, updates / 5);
  const CountMap map(world);
  for (const std::uint64_t key : keys) map.post(lamellar::op::max, key, key);
  world.quiesce();
  return rate_of_futures(
      world, keys.size() / 5, [&](std::size_t i) { return map.find(keys[i]); },
      [&](std::size_t i, std::optional<std::uint64_t> found) { require(found == keys[i]); });
}

/// Of 12 bytes each.
std::size_t lean_entries() { return updates / 100 * 85; }

enum class Stage : std::uint8_t { grown, reserved, shrunk };

Result map_memory(const World& world, Stage stage) {
  const lamellar::HashMap<std::uint64_t, std::uint32_t> map(world);
  if (stage == Stage::reserved) map.reserve(lean_entries());
  for (std::uint64_t key = world.my_pe(); key < lean_entries(); key += world.num_pes())
    map.post_visit(key, [](std::uint32_t& count) { ++count; });
  require(map.size() == lean_entries());
  if (stage != Stage::shrunk) return {megabytes("VmHWM:"), "MB"};
  map.erase_if([](std::uint64_t key, std::uint32_t /*count*/) { return key % 100 != 0; });
  map.shrink_to_fit();
  return {megabytes("VmRSS:"), "MB"};
}

using Edge = std::pair<std::uint64_t, std::uint64_t>;

/// A graph has about a tenth as many vertices as there are updates.
struct Graph {
  std::size_t edges_per_vertex;
  Edge (*edge)(std::uint64_t index, std::uint64_t vertices, std::mt19937_64& random);
};

Edge rmat_edge(std::uint64_t /*index*/, std::uint64_t vertices, std::mt19937_64& random) {
  Edge edge;
  for (std::uint64_t bit = 1; bit < vertices; bit *= 2) {
    const std::uint64_t percent = random() % 100;
    edge.first |= percent >= 76 ? bit : 0;
    edge.second |= (percent >= 57 && percent < 76) || percent >= 95 ? bit : 0;
  }
  return edge;
}

Result join_sets(const World& world, const Graph& graph) {
  const std::uint64_t vertices = updates / 10;
  const std::size_t own = graph.edges_per_vertex * vertices / world.num_pes();
  std::mt19937_64 random(world.my_pe() + 1);
  std::vector<Edge> edges(own);
  for (std::size_t i = 0; i < own; ++i)
    edges[i] = graph.edge(world.my_pe() * own + i, vertices, random);
  const lamellar::DisjointSet<std::uint64_t> sets(world);
  const auto run = [&] {
    for (const auto& [a, b] : edges) sets.post_union(a, b);
    require(sets.count() != 0);
  };
  const Result result = rate(world, own, run, [&] { sets.clear(); });
  const CountMap labels(world);
  sets.for_each(
      [&](std::uint64_t key, std::uint64_t least) { labels.post(lamellar::op::add, key, least); });
  Keys ends;
  for (std::size_t i = 0; i < own; i += 10)
    ends.insert(ends.end(), {edges[i].first, edges[i].second});
  const auto found = labels.batch_find(ends).get();
  for (std::size_t i = 0; i < ends.size(); i += 2) require(found[i] && found[i] == found[i + 1]);
  return result;
}

void add_graphs(Kernels& kernels) {
  using Id = std::uint64_t;
  using Random = std::mt19937_64;
  const std::map<std::string, Graph> graphs{
      {"random", {4, [](Id, Id n, Random& random) { return Edge{random() % n, random() % n}; }}},
      {"path", {1, [](Id i, Id, Random&) { return Edge(i, i + 1); }}},
      {"grid", {2, [](Id i, Id, Random&) { return Edge(i / 2, i / 2 + (i % 2 == 0 ? 1 : 1000)); }}},
      {"star", {1, [](Id i, Id, Random&) { return Edge(0, i + 1); }}},
      {"rmat", {4, rmat_edge}}};
  for (const auto& graph : graphs) {
    kernels["union_" + graph.first] = [=](const World& world) {
      return join_sets(world, graph.second);
    };
  }
}

}  // namespace

void add_maps(Kernels& kernels) {
  for (const auto& size : std::map<std::string, std::size_t>{{"_1k", 1000}, {"_1m", 1'000'000}}) {
    kernels["post_visit" + size.first] = [=](const World& world) {
      return count_keys<false>(world, random_indices(world, size.second * world.num_pes()),
                               Start::warm);
    };
    kernels["unordered_map" + size.first] = [=](const World& world) {
      using Table = std::unordered_map<std::uint64_t, std::uint64_t>;
      return count_locally<Table>(world, random_indices(world, size.second), Start::warm);
    };
  }
  kernels["count_by_visits"] = [](const World& world) {
    return count_keys<false>(world, random_indices(world, updates / 5), Start::empty);
  };
  kernels["count_uniform"] = [](const World& world) {
    return count_keys<true>(world, random_indices(world, updates / 5), Start::empty);
  };
  kernels["count_zipf"] = [](const World& world) {
    return count_keys<true>(world, zipf_indices(world, updates / 5), Start::empty);
  };
  kernels["count_words"] = [](const World& world) {
    return count_keys<false>(world, as_words(random_indices(world, updates / 5)), Start::empty);
  };
  kernels["count_pairs"] = [](const World& world) {
    std::vector<Edge> pairs;
    for (const std::uint64_t index : random_indices(world, updates / 5))
      pairs.emplace_back(index / 1000, index % 1000);
    return count_keys<false>(world, pairs, Start::empty);
  };
  kernels["map_finds"] = find_keys;
  kernels["map_peak"] = [](const World& world) { return map_memory(world, Stage::grown); };
  kernels["map_reserved_peak"] = [](const World& world) {
    return map_memory(world, Stage::reserved);
  };
  kernels["map_shrunk"] = [](const World& world) { return map_memory(world, Stage::shrunk); };
  add_graphs(kernels);
#ifdef WITH_ABSEIL
  kernels["abseil_count"] = [](const World& world) {
    using Table = absl::flat_hash_map<std::uint64_t, std::uint64_t>;
    return count_locally<Table>(world, random_indices(world, updates / 5), Start::empty);
  };
  kernels["abseil_words"] = [](const World& world) {
    using Table = absl::flat_hash_map<std::string, std::uint64_t>;
    return count_locally<Table>(world, as_words(random_indices(world, updates / 5)), Start::empty);
  };
  kernels["abseil_peak"] = [](const World& /*world*/) {
    absl::flat_hash_map<std::uint64_t, std::uint32_t> table;
    for (std::uint64_t key = 0; key < lean_entries(); ++key) ++table[key];
    require(table.size() == lean_entries());
    return Result{megabytes("VmHWM:"), "MB"};
  };
#endif
}

}  // namespace bench
