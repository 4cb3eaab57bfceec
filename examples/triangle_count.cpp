// Counts the triangles of a graph, taking its edges as undirected.
//
//     lamellar-run -n 4 build/examples/triangle_count FILE
//
// Each edge is kept by the end that has the lower degree. No vertex then keeps many, and each
// triangle is found once: from its lowest vertex, at the owner of its middle one.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Vertex = std::uint64_t;
using Vertices = std::vector<Vertex>;

struct Node {
  Vertices neighbours;
  Vertices higher;  // the neighbours of higher degree, with ties broken by id
  std::uint64_t triangles = 0;
};

const auto link = [](Node& node, Vertex other) { node.neighbours.push_back(other); };

const auto learn_degree = [](Node& node, Vertex u, Vertex v, std::size_t degree_of_v) {
  if (std::pair(degree_of_v, v) > std::pair(node.neighbours.size(), u)) node.higher.push_back(v);
};

const auto count_common = [](Node& node, const Vertices& others) {
  for (std::size_t i = 0, j = 0; i < others.size() && j < node.higher.size();) {
    const Vertex a = others[i];
    const Vertex b = node.higher[j];
    node.triangles += a == b ? 1 : 0;
    i += a <= b ? 1 : 0;
    j += b <= a ? 1 : 0;
  }
};

std::uint64_t count_triangles(const lamellar::World& world, const char* path) {
  const lamellar::HashMap<Vertex, Node> graph(world);
  world.for_each_edge(path, [&](Vertex u, Vertex v) {
    if (u == v) return;
    graph.post_visit(u, link, v);
    graph.post_visit(v, link, u);
  });

  // Each loop begins when all earlier visits have finished.
  graph.parallel_for_each([](Vertex /*u*/, Node& node) {
    std::ranges::sort(node.neighbours);
    node.neighbours.erase(std::ranges::unique(node.neighbours).begin(), node.neighbours.end());
  });
  graph.parallel_for_each([&](Vertex u, const Node& node) {
    for (const Vertex v : node.neighbours)
      graph.post_visit(v, learn_degree, v, u, node.neighbours.size());
  });
  graph.parallel_for_each([](Vertex /*u*/, Node& node) { std::ranges::sort(node.higher); });
  graph.parallel_for_each([&](Vertex /*u*/, const Node& node) {
    for (const Vertex v : node.higher) graph.post_visit(v, count_common, node.higher);
  });

  std::uint64_t triangles = 0;
  graph.for_each([&](Vertex /*u*/, const Node& node) { triangles += node.triangles; });
  return world.all_reduce(triangles, lamellar::op::sum);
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
