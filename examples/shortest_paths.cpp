// Finds the distances from one vertex of a directed graph, whose edges have a length of 1 unless
// the file has weights. It writes an id and its distance on each line, for all that can be reached.
//
//     lamellar-run -n 4 build/examples/shortest_paths GRAPH START OUTPUT
//
// This is Bellman and Ford's method: a product in which adding takes the least, and multiplying
// adds. The ids are indices, so the memory follows the greatest.
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <iostream>
#include <limits>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Matrix = lamellar::SparseMatrix<double>;
using Vertex = std::uint64_t;
namespace op = lamellar::op;

/// A row has the lengths of the edges that lead to its vertex.
Matrix read_lengths(const lamellar::World& world, const char* path, Vertex start) {
  std::vector<lamellar::SparseEntry<double>> edges;
  Vertex last = 0;
  bool has_start = false;
  const lamellar::EdgeFileInfo file =
      world.for_each_edge(path, [&](Vertex from, Vertex to, double length) {
        if (!(length >= 0)) throw std::runtime_error("the length of an edge must be 0 or more");
        edges.push_back({to, from, length});
        last = std::max({last, from, to});
        has_start |= from == start || to == start;
      });
  if (!world.all_reduce(has_start, op::max)) throw lamellar::Error("the start has no edge");
  for (std::size_t i = edges.size(); file.is_symmetric && i-- != 0;)
    edges.push_back({edges[i].col, edges[i].row, edges[i].value});
  const Vertex size = world.all_reduce(last, op::max) + 1;
  return Matrix::from_local(world, size, size, edges, op::min);
}

void find_distances(const lamellar::World& world, const char* path, Vertex start,
                    const char* output) {
  constexpr double far = std::numeric_limits<double>::infinity();
  const Matrix lengths = read_lengths(world, path, start);
  const auto distances = lengths.make_vector();
  const auto offers = lengths.make_vector();
  distances.fill(far);
  if (world.my_pe() == 0) distances.store(start, 0).get();

  const std::span best = distances.local_data();
  const std::span offer = offers.local_data();
  for (bool changed = true; changed; changed = world.all_reduce(changed, op::max)) {
    lengths.multiply_into(distances, offers, lamellar::Semiring{op::min, op::add, far});
    changed = false;
    for (std::size_t v = 0; v < best.size(); ++v) {
      changed |= offer[v] < best[v];
      best[v] = std::min(best[v], offer[v]);
    }
  }

  std::ostringstream text;
  text.precision(17);
  for (std::size_t v = 0; v < best.size(); ++v) {
    if (best[v] != far) text << distances.global_index(v) << ' ' << best[v] << '\n';
  }
  world.write_text(output, text.view());
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    const std::string_view word = argc == 4 ? argv[2] : "";
    Vertex start = 0;
    if (const auto [end, error] = std::from_chars(word.begin(), word.end(), start);
        error != std::errc() || end != word.end()) {
      throw lamellar::Error(
          "give a graph's file, the id of a vertex to start from, and a file to write");
    }
    find_distances(world, argv[1], start, argv[3]);
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "shortest_paths: " << error.what() << '\n';
    return 1;
  }
}
