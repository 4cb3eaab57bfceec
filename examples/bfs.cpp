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
#include <unordered_map>
#include <utility>
#include <vector>

#include <lamellar/lamellar.hpp>

#include "edge_list.hpp"

namespace {

using edge_list::Vertex;

struct Node {
  std::vector<Vertex> neighbours;
  bool reached = false;
};

/// One PE's vertices.
struct Part {
  std::unordered_map<Vertex, Node> nodes;
  std::vector<const Node*> frontier;
};
using Graph = lamellar::LocalRwDarc<Part>;

const auto add_neighbour = [](const Graph& graph, Vertex u, Vertex v) {
  graph.write()->nodes[u].neighbours.push_back(v);
};

const auto reach = [](const Graph& graph, Vertex u) {
  const auto part = graph.write();
  const auto found = part->nodes.find(u);
  if (found != part->nodes.end() && !std::exchange(found->second.reached, true))
    part->frontier.push_back(&found->second);
};

Vertex parse_start(std::string_view word) {
  Vertex start = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), start);
  if (error != std::errc() || end != word.end())
    throw lamellar::Error("the start must be a vertex id");
  return start;
}

void search(const lamellar::World& world, const char* path, std::optional<Vertex> start) {
  const Graph graph = lamellar::make_local_rw_darc<Part>(world);
  Vertex lowest = std::numeric_limits<Vertex>::max();
  edge_list::read(world, path, [&](Vertex u, Vertex v) {
    lowest = std::min({lowest, u, v});
    world.post(edge_list::owner(world, u), add_neighbour, graph, u, v);
    world.post(edge_list::owner(world, v), add_neighbour, graph, v, u);
  });
  world.quiesce();

  reach(graph, start ? *start : world.all_reduce(lowest, lamellar::op::min));
  for (std::size_t distance = 0;; ++distance) {
    const std::vector<const Node*> frontier = std::exchange(graph.write()->frontier, {});
    // This also keeps a PE from sending the next level before the others have taken theirs.
    const std::size_t count = world.all_reduce(frontier.size(), lamellar::op::sum);
    if (count == 0 && distance == 0)
      throw lamellar::Error("the start has no edge in " + std::string(path));
    if (count == 0) return;
    if (world.my_pe() == 0) std::cout << "distance " << distance << ": " << count << '\n';
    for (const Node* node : frontier) {
      for (const Vertex v : node->neighbours)
        world.post(edge_list::owner(world, v), reach, graph, v);
    }
    world.quiesce();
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
