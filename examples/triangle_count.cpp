// Counts the triangles of a graph, taking its edges as undirected.
//
//     lamellar-run -n 4 build/examples/triangle_count FILE
//
// Each edge is kept by the end that has the lower degree. No vertex then keeps many, and each
// triangle is found once: from its lowest vertex, at the owner of its middle one.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <iostream>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <lamellar/lamellar.hpp>

#include "edge_list.hpp"

namespace {

using edge_list::Vertex;

struct Node {
  std::vector<Vertex> neighbours;
  std::vector<Vertex> higher;  // the neighbours of higher degree, with ties broken by id
};

/// One PE's vertices.
struct Part {
  lamellar::Mutex mutex;  // handlers run concurrently
  std::unordered_map<Vertex, Node> nodes;
  std::atomic<std::uint64_t> triangles{0};
};
using Graph = lamellar::Darc<Part>;

const auto add_neighbour = [](const Graph& graph, Vertex u, Vertex v) {
  const std::lock_guard lock(graph->mutex);
  graph->nodes[u].neighbours.push_back(v);
};

const auto learn_degree = [](const Graph& graph, Vertex u, Vertex v, std::size_t degree_of_v) {
  const std::lock_guard lock(graph->mutex);
  Node& node = graph->nodes.at(u);
  if (std::pair(degree_of_v, v) > std::pair(node.neighbours.size(), u)) node.higher.push_back(v);
};

const auto count_common = [](const Graph& graph, Vertex u, const std::vector<Vertex>& others) {
  const std::vector<Vertex>& higher = graph->nodes.at(u).higher;
  graph->triangles += std::ranges::count_if(
      others, [&](Vertex v) { return std::ranges::binary_search(higher, v); });
};

std::uint64_t count_triangles(const lamellar::World& world, const char* path) {
  const Graph graph = lamellar::make_darc<Part>(world);
  const auto owner = [&](Vertex u) { return edge_list::owner(world, u); };

  edge_list::read(world, path, [&](Vertex u, Vertex v) {
    world.post(owner(u), add_neighbour, graph, u, v);
    world.post(owner(v), add_neighbour, graph, v, u);
  });
  world.quiesce();
  for (auto& [u, node] : graph->nodes) {
    std::ranges::sort(node.neighbours);
    node.neighbours.erase(std::ranges::unique(node.neighbours).begin(), node.neighbours.end());
  }
  world.barrier();  // no PE may begin a phase while another is still preparing for it

  for (const auto& [u, node] : graph->nodes) {
    for (const Vertex v : node.neighbours)
      world.post(owner(v), learn_degree, graph, v, u, node.neighbours.size());
  }
  world.quiesce();
  for (auto& [u, node] : graph->nodes) std::ranges::sort(node.higher);
  world.barrier();

  for (const auto& [u, node] : graph->nodes) {
    for (const Vertex v : node.higher) world.post(owner(v), count_common, graph, v, node.higher);
  }
  world.quiesce();

  // The check: every edge is listed at both its ends, and kept at exactly one.
  std::int64_t balance = 0;
  for (const auto& [u, node] : graph->nodes)
    balance += std::ssize(node.neighbours) - 2 * std::ssize(node.higher);
  if (world.all_reduce(balance, lamellar::op::sum) != 0) throw lamellar::Error("edges were lost");
  return world.all_reduce(graph->triangles.load(), lamellar::op::sum);
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    if (argc != 2) throw lamellar::Error("give one argument, an edge list or a Matrix Market file");
    const std::uint64_t triangles = count_triangles(world, argv[1]);
    if (world.my_pe() == 0) std::cout << "triangles: " << triangles << '\n';
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "triangle_count: " << error.what() << '\n';
    return 1;
  }
}
