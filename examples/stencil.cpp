// Heat spreads over a square plate, of which each PE holds a band of rows. Neighbours put their
// edge rows in each other's memory and signal, so no step needs a barrier.
//
//     lamellar-run -n 4 build/examples/stencil
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <span>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

constexpr std::size_t width = 128;
constexpr std::size_t band = 32;  // rows on each PE
constexpr std::uint32_t steps = 100;

double initial(std::size_t cell) { return static_cast<double>(cell * 7919 % 1000); }

/// One step, for all rows but the first and the last. The plate's edges stay at zero.
void relax(std::span<const double> from, std::span<double> to) {
  for (std::size_t at = width; at + width < from.size(); ++at) {
    const bool is_edge = at % width == 0 || at % width == width - 1;
    to[at] = is_edge ? 0 : (from[at - width] + from[at - 1] + from[at + 1] + from[at + width]) / 4;
  }
}

std::vector<double> run_in_parallel(const lamellar::World& world) {
  // Two copies take turns, so a neighbour that is a step ahead writes to the one not being read.
  // Each has a halo row above the band and one below it.
  constexpr std::size_t size = (band + 2) * width;
  const lamellar::SharedMemoryRegion<double> both(world, 2 * size);
  const auto copy = [&](std::size_t step) {
    return both.sub_region(step % 2 * size, (step % 2 + 1) * size);
  };
  const lamellar::SharedMemoryRegion<std::uint32_t> arrived(world, 2);  // from above, from below

  const lamellar::Pe me = world.my_pe();
  const bool has_above = me > 0;
  const bool has_below = me + 1 < world.num_pes();
  for (std::size_t i = 0; i < band * width; ++i)
    both.local()[width + i] = initial(me * band * width + i);

  for (std::uint32_t step = 0; step < steps; ++step) {
    const auto plate = copy(step);
    const auto row = [&](std::size_t index) { return plate.local().subspan(index * width, width); };
    std::vector<lamellar::Future<void>> puts;
    if (has_above) puts.push_back(plate.put_signal(me - 1, (band + 1) * width, row(1), arrived, 1));
    if (has_below) puts.push_back(plate.put_signal(me + 1, 0, row(band), arrived, 0));
    if (has_above) arrived.wait_until(0, step + 1);
    if (has_below) arrived.wait_until(1, step + 1);
    relax(plate.local(), copy(step + 1).local());
    // Nothing is ordered until it is waited for, and the next signal must not pass this one.
    lamellar::when_all(std::move(puts)).get();
  }
  return world.gatherv(copy(steps).local().subspan(width, band * width), 0);
}

std::vector<double> run_serially(std::size_t rows) {
  std::vector<double> plate((rows + 2) * width);
  std::vector<double> next = plate;
  for (std::size_t i = 0; i < rows * width; ++i) plate[width + i] = initial(i);
  for (std::uint32_t step = 0; step < steps; ++step) {
    relax(plate, next);
    plate.swap(next);
  }
  return {plate.begin() + width, plate.end() - width};
}

}  // namespace

int main() {
  const lamellar::World world;
  const std::vector<double> plate = run_in_parallel(world);
  if (world.my_pe() != 0) return 0;
  const bool same = plate == run_serially(band * world.num_pes());
  std::cout << "stencil: " << steps << " steps, " << (same ? "the same as" : "NOT")
            << " the serial result\n";
  return same ? 0 : 1;
}
