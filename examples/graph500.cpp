// The Graph500 benchmark's search (graph500.org). It generates a Kronecker graph of 2^SCALE
// vertices and 16 times as many edges, searches it from 64 roots, validates each tree, and prints
// the edges that were traversed in a second (TEPS).
//
//     lamellar-run -n 4 build/examples/graph500 SCALE
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <random>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Vertex = std::uint64_t;
constexpr Vertex none = ~Vertex{0};
constexpr std::uint64_t edge_factor = 16;
constexpr std::size_t most_roots = 64;

struct Edge {
  Vertex from;
  Vertex to;
};

/// This PE's share of the edges. Each block has a seed of its own, so the graph is the same on any
/// number of PEs.
std::vector<Edge> generate(const lamellar::Team& team, unsigned scale) {
  const Vertex size = Vertex{1} << scale;
  // Each step is a permutation of the ids, and together they hide which have many edges.
  const auto scramble = [&](Vertex u) {
    for (const std::uint64_t odd : {0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9})
      u = ((u ^ u >> (scale / 2 + 1)) + 1) * odd & (size - 1);
    return u;
  };
  const std::uint64_t block = std::min<std::uint64_t>(size, 4096);
  std::vector<Edge> edges;
  for (std::uint64_t seed = team.my_pe(); seed < edge_factor * size / block;
       seed += team.num_pes()) {
    std::mt19937_64 random(seed);
    for (std::uint64_t i = 0; i < block; ++i) {
      Edge edge{};
      for (unsigned bit = 0; bit < scale; ++bit) {
        const std::uint64_t percent = random() % 100;  // the quadrants get 57, 19, 19 and 5
        const Vertex quadrant = percent < 57 ? 0 : (percent - 57) / 19 + 1;
        edge = {2 * edge.from + quadrant / 2, 2 * edge.to + quadrant % 2};
      }
      edges.push_back({scramble(edge.from), scramble(edge.to)});
    }
  }
  return edges;
}

/// The neighbours of this PE's vertices, in compressed rows. Vertices are dealt cyclically.
class Graph {
 public:
  Graph(const lamellar::Team& team, Vertex size, std::vector<Edge> edges)
      : pes_(team.num_pes()), starts_(size / pes_ + 2) {
    std::erase_if(edges, [](Edge edge) { return edge.from == edge.to; });
    for (std::size_t i = edges.size(); i-- > 0;) edges.push_back({edges[i].to, edges[i].from});
    edges = team.exchange(edges, [this](Edge edge) { return edge.from % pes_; });
    for (const Edge edge : edges) ++starts_[edge.from / pes_];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    targets_.resize(edges.size());
    for (const Edge edge : edges) targets_[--starts_[edge.from / pes_]] = edge.to;
  }

  [[nodiscard]] std::span<const Vertex> neighbours(Vertex own) const {
    return {targets_.data() + starts_[own / pes_], targets_.data() + starts_[own / pes_ + 1]};
  }

 private:
  std::size_t pes_;
  std::vector<std::size_t> starts_;
  std::vector<Vertex> targets_;
};

struct Place {
  Vertex parent = none;
  std::uint64_t level = 0;
};
using Tree = lamellar::AtomicArray<Place>;
using Frontier = lamellar::Bag<Vertex>;

void search(const Graph& graph, const Tree& tree, Vertex root) {
  const lamellar::Team team = tree.team();
  const Frontier frontier(team);
  const auto reach = [](Place& place, Place offered, Vertex self, const Frontier& next) {
    if (place.parent != none) return;
    place = offered;
    next.insert_local(self);
  };
  tree.fill(Place{});
  tree.post_visit(root, reach, Place{root, 0}, root, frontier);
  for (std::uint64_t level = 1;; ++level) {
    team.quiesce();
    const std::vector<Vertex> own = frontier.take_local();
    if (team.all_reduce(own.size(), lamellar::op::sum) == 0) return;
    for (const Vertex u : own) {
      for (const Vertex v : graph.neighbours(u))
        tree.post_visit(v, reach, Place{u, level}, v, frontier);
    }
  }
}

/// The specification's five checks, against the edges as they were generated. Gives how many of
/// those are in the root's component.
std::uint64_t validate(std::span<const Edge> edges, const Tree& tree, Vertex root) {
  const lamellar::Team team = tree.team();
  const lamellar::AtomicArray<std::uint8_t> hangs_by_edge(team, tree.size(),
                                                          lamellar::Distribution::cyclic);
  const Place top = tree.load(root).get();
  bool is_valid = top.parent == root && top.level == 0;
  std::uint64_t traversed = 0;
  std::vector<Vertex> ends;
  for (std::size_t first = 0; first < edges.size(); first += ends.size() / 2) {
    ends.clear();
    for (const Edge edge :
         edges.subspan(first, std::min<std::size_t>(edges.size() - first, 1 << 16)))
      ends.insert(ends.end(), {edge.from, edge.to});
    const std::vector<Place> places = tree.batch_load(ends).get();
    for (std::size_t i = 0; i < ends.size(); ++i) {
      const Place& here = places[i];
      const Place& there = places[i ^ 1];
      if (here.parent == none) continue;
      // No edge leaves the tree, or skips a level.
      is_valid &= there.parent != none && there.level <= here.level + 1;
      if (here.parent == ends[i ^ 1] && here.level == there.level + 1)
        hangs_by_edge.post(lamellar::op::store, ends[i], 1);
      traversed += i % 2;
    }
  }
  // All but the root have an edge to their parent on the level above, so there is no cycle.
  const std::size_t reached =
      tree.dist_iter().filter([](const Place& place) { return place.parent != none; }).count();
  team.quiesce();
  is_valid &= hangs_by_edge.sum().get() == reached - 1;
  if (!team.all_reduce(is_valid, lamellar::op::bit_and))
    throw lamellar::Error("the search from " + std::to_string(root) + " gave a wrong tree");
  return team.all_reduce(traversed, lamellar::op::sum);
}

using Clock = std::chrono::steady_clock;

Clock::time_point start_together(const lamellar::Team& team) {
  team.barrier();
  return Clock::now();
}

double seconds_since(Clock::time_point start, const lamellar::Team& team) {
  return team.all_reduce(std::chrono::duration<double>(Clock::now() - start).count(),
                         lamellar::op::max);
}

void run(const lamellar::World& world, unsigned scale) {
  const Vertex size = Vertex{1} << scale;
  const Tree tree(world, size, lamellar::Distribution::cyclic);
  const std::vector<Edge> edges = generate(world, scale);
  Clock::time_point start = start_together(world);
  const Graph graph(world, size, edges);
  const double construction = seconds_since(start, world);

  std::vector<double> rates;
  std::uint64_t most_traversed = 0;
  std::mt19937_64 random(scale);
  for (std::set<Vertex> drawn; rates.size() < most_roots && drawn.size() < size;) {
    const Vertex root = random() % size;
    if (!drawn.insert(root).second) continue;
    const lamellar::Pe owner = tree.owner(root);
    if (world.broadcast(owner != world.my_pe() || graph.neighbours(root).empty(), owner)) continue;
    start = start_together(world);
    search(graph, tree, root);
    const double time = seconds_since(start, world);
    const std::uint64_t traversed = validate(edges, tree, root);
    rates.push_back(static_cast<double>(traversed) / time);
    most_traversed = std::max(most_traversed, traversed);
  }
  if (world.my_pe() != 0) return;
  std::ranges::sort(rates);
  double inverses = 0;
  for (const double rate : rates) inverses += 1 / rate;
  std::cout << "SCALE: " << scale << "\nedgefactor: " << edge_factor << "\nNBFS: " << rates.size()
            << "\nconstruction_time: " << construction << "\nbfs_max_nedge: " << most_traversed
            << "\nbfs_min_TEPS: " << rates.front()
            << "\nbfs_median_TEPS: " << rates[rates.size() / 2]
            << "\nbfs_max_TEPS: " << rates.back()
            << "\nbfs_harmonic_mean_TEPS: " << static_cast<double>(rates.size()) / inverses << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    const std::string_view word = argc == 2 ? argv[1] : "";
    unsigned scale = 0;
    if (std::from_chars(word.begin(), word.end(), scale).ptr != word.end() || scale < 1 ||
        scale > 48)
      throw lamellar::Error("give one argument, a scale from 1 to 48");
    run(world, scale);
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "graph500: " << error.what() << '\n';
    return 1;
  }
}
