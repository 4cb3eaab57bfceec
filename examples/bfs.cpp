// A breadth-first search, taking a graph's edges as undirected. It prints how many vertices lie at
// each distance from the start, which is the lowest id unless one is given.
//
//     lamellar-run -n 4 build/examples/bfs FILE [START]
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iostream>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Vertex = std::uint64_t;
using Neighbours = std::vector<Vertex>;

Vertex parse_start(std::string_view word) {
  Vertex start = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), start);
  if (error != std::errc() || end != word.end())
    throw lamellar::Error("the start must be a vertex id");
  return start;
}

void search(const lamellar::World& world, const char* path, std::optional<Vertex> start) {
  const lamellar::HashMap<Vertex, Neighbours> unreached(world);
  Vertex lowest = std::numeric_limits<Vertex>::max();
  world.for_each_edge(path, [&](Vertex u, Vertex v) {
    if (u == v) return;
    const auto link = [](Neighbours& neighbours, Vertex other) { neighbours.push_back(other); };
    unreached.post_visit(u, link, v);
    unreached.post_visit(v, link, u);
    lowest = std::min({lowest, u, v});
  });
  world.quiesce();

  // The first visit to a vertex moves its neighbours into the frontier.
  const lamellar::Bag<Neighbours> frontier(world);
  const auto reach = [](Neighbours& neighbours, const lamellar::Bag<Neighbours>& next) {
    if (!neighbours.empty()) next.insert_local(std::exchange(neighbours, {}));
  };
  unreached.post_visit_if_present(start.value_or(world.all_reduce(lowest, lamellar::op::min)),
                                  reach, frontier);
  for (std::size_t distance = 0;; ++distance) {
    world.quiesce();
    const std::vector<Neighbours> level = frontier.take_local();
    // This also keeps a PE from sending the next level before the others have taken theirs.
    const std::size_t count = world.all_reduce(level.size(), lamellar::op::sum);
    if (count == 0 && distance == 0)
      throw lamellar::Error("the start has no edge in " + std::string(path));
    if (count == 0) return;
    if (world.my_pe() == 0) std::cout << "distance " << distance << ": " << count << '\n';
    for (const Vertex v : level | std::views::join) unreached.post_visit(v, reach, frontier);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    if (argc != 2 && argc != 3) {
      throw lamellar::Error(
          "give an edge list or a Matrix Market file, and at most a vertex to start from");
    }
    search(world, argv[1], argc == 3 ? std::optional(parse_start(argv[2])) : std::nullopt);
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "bfs: " << error.what() << '\n';
    return 1;
  }
}
