// Ranks the vertices of a directed graph as NetworkX does with no weights: the damping is 0.85, and
// a vertex with no edge out spreads its rank over all. It writes an id and its rank on each line.
//
//     lamellar-run -n 4 build/examples/pagerank GRAPH OUTPUT
//
// The ids are indices, so the memory follows the greatest. One that has no edge is no vertex.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <span>
#include <sstream>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using Matrix = lamellar::SparseMatrix<float>;
using Vector = lamellar::UnsafeArray<double>;
using lamellar::op::sum;

/// A row has a 1 for each vertex with an edge to it.
Matrix read_links(const lamellar::World& world, const char* path) {
  std::vector<lamellar::SparseEntry<float>> links;
  std::uint64_t last = 0;
  const lamellar::EdgeFileInfo file =
      world.for_each_edge(path, [&](std::uint64_t from, std::uint64_t to) {
        links.push_back({to, from, 1});
        last = std::max({last, from, to});
      });
  for (std::size_t i = links.size(); file.is_symmetric && i-- != 0;)
    links.push_back({links[i].col, links[i].row, 1});
  const std::uint64_t size = world.all_reduce(last, lamellar::op::max) + 1;
  return Matrix::from_local(world, size, size, links, lamellar::op::max);
}

void rank_vertices(const lamellar::World& world, const char* path, const char* output) {
  const Matrix links = read_links(world, path);
  const Vector shares = links.make_vector<double>();
  const Vector received = links.make_vector<double>();
  const Vector degrees = links.make_vector<double>();
  shares.fill(1);
  links.multiply_into(shares, received);
  links.transposed().multiply_into(shares, degrees);

  const std::span share = shares.local_data();
  const std::span in = received.local_data();
  const std::span out = degrees.local_data();
  std::vector<std::size_t> vertices;
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (in[i] + out[i] != 0) vertices.push_back(i);
  }
  const auto count = static_cast<double>(world.all_reduce(vertices.size(), sum));

  constexpr double damping = 0.85;
  std::vector<double> ranks(in.size(), 1 / count);
  for (double change = 1; change > 1e-11; change = world.all_reduce(change, sum)) {
    double dangling = 0;
    for (const std::size_t v : vertices) {
      share[v] = ranks[v] / std::max(out[v], 1.0);
      if (out[v] == 0) dangling += ranks[v];
    }
    const double base = (1 - damping + damping * world.all_reduce(dangling, sum)) / count;
    links.multiply_into(shares, received);
    change = 0;
    for (const std::size_t v : vertices) {
      const double rank = base + damping * in[v];
      change += std::abs(rank - std::exchange(ranks[v], rank));
    }
  }

  std::ostringstream text;
  text.precision(12);
  for (const std::size_t v : vertices) text << shares.global_index(v) << ' ' << ranks[v] << '\n';
  world.write_text(output, text.view());
}

}  // namespace

int main(int argc, char** argv) {
  const lamellar::World world;
  try {
    if (argc != 3)
      throw lamellar::Error("give an edge list or a Matrix Market file, and a file to write");
    rank_vertices(world, argv[1], argv[2]);
  } catch (const lamellar::Error& error) {
    // Every PE has the same error, so one reports it.
    if (world.my_pe() == 0) std::cerr << "pagerank: " << error.what() << '\n';
    return 1;
  }
}
