// Payloads whose sizes overflow 31 and 32 bits. They need about 18 GB of memory.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "tests/harness/scenario.hpp"

namespace {

using namespace lamellar;
using scenario::require;

/// Its period is a prime, so bytes that land 2^32 away differ.
constexpr std::size_t period = 251;

std::string pattern(std::size_t size) {
  std::string bytes;
  bytes.reserve(size);
  for (std::size_t i = 0; i < period; ++i) bytes += static_cast<char>(i);
  while (bytes.size() < size) bytes.append(bytes, 0, size - bytes.size());
  return bytes;
}

bool is_pattern(std::string_view bytes, std::size_t size) {
  return bytes.size() == size && bytes.starts_with(pattern(period)) &&
         bytes.substr(period) == bytes.substr(0, size - period);
}

using Nested = std::vector<std::pair<std::size_t, std::string>>;

Nested nested(std::size_t size) {
  Nested parts;
  for (const std::size_t part : {size - period, period}) parts.emplace_back(part, pattern(part));
  return parts;
}

SCENARIO(huge_messages) {
  const World world;
  if (world.my_pe() != 0) return;
  const Pe peer = scenario::next_pe(world);
  const std::size_t size = std::stoul(arguments.at(0));
  const auto check = [](const Nested& parts) {
    return parts.size() == 2 && std::ranges::all_of(parts, [](const auto& part) {
             return is_pattern(part.second, part.first);
           });
  };
  Future<bool> intact = world.exec_am_pe(peer, check, nested(size));
  require(intact.get(), "the argument arrived intact");
  require(is_pattern(world.exec_am_pe(peer, pattern, size).get(), size),
          "the result arrived intact");
}

SCENARIO(huge_transfers) {
  const World world;
  const std::size_t size = std::stoul(arguments.at(0));
  const Pe last = world.num_pes() - 1;
  const auto region =
      world.broadcast(OneSidedMemoryRegion<char>(world, world.my_pe() == last ? size : 0), last);
  if (world.my_pe() != 0) return;
  region.put(0, pattern(size)).get();
  const std::vector<char> back = region.get(0, size).get();
  require(is_pattern({back.data(), back.size()}, size), "what was put came back intact");
}

// Only the pages that are touched cost memory.
SCENARIO(huge_array) {
  const World world;
  const std::size_t size = std::stoul(arguments.at(0)) + 5;
  for (const Distribution distribution :
       {Distribution::cyclic,
        Distribution::irregular(world.my_pe() + 1 == world.num_pes() ? size : 0)}) {
    AtomicArray<std::uint8_t> array(world, size, distribution);
    array.batch_add({std::size_t{1}, size - 1, size - 1}, 1).get();
    const auto tail = std::move(array).into_read_only().sub_array(size - 8, size);
    require(tail.to_vector().get().back() == 2 * world.num_pes(), "the last element was added to");
    require(tail.sum().get() == 2 * world.num_pes() && tail.dist_iter().count() == 8,
            "no index wrapped round");
  }
}

SCENARIO(wide_product) {
  const World world;
  const std::uint64_t cols = 2 * std::stoul(arguments.at(0)) + 97;
  const std::array<std::uint64_t, 4> used{7, cols / 2 + 5, cols / 2 - 60, cols - 1};
  const UnsafeArray<std::uint8_t> x(world, cols);
  std::vector<SparseEntry<int>> entries;
  for (std::size_t i = 0; i < used.size() && world.my_pe() == 0; ++i) {
    x.store(used[i], i + 1).get();
    for (std::uint64_t row = 0; row <= i; ++row) entries.push_back({row, used[i], 10});
  }
  const auto matrix = SparseMatrix<int>::from_local(world, used.size(), cols, entries);
  const UnsafeArray<int> y(world, used.size());
  matrix.multiply_into(x, y);
  require(y.to_vector().get() == std::vector{100, 90, 70, 40}, "no column wrapped round");
}

}  // namespace
