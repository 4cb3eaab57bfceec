#include "lib/link/buffer_pool.hpp"

#include <doctest/doctest.h>

#include "backends/local/local_lamella.hpp"

using namespace lamellar::detail;

TEST_CASE("a pool that is full of one size makes room for the size that is now in use") {
  const auto heap = std::make_shared<Heap>(std::size_t{16} << 20, Heap::Growth::dynamic);
  const Doorbell doorbell;
  LocalLamella lamella(0, *heap, doorbell);
  constexpr std::size_t kept = std::size_t{1} << 20;
  BufferPool pool(*heap, lamella, kept);
  // Gives how many of the buffers were reused, which a new one's zeros tell.
  const auto cycle = [&](std::size_t size, std::size_t count) {
    std::vector<BufferPtr> taken;
    std::size_t reused = 0;
    for (std::size_t i = 0; i < count; ++i) {
      taken.push_back(pool.take(size));
      reused += static_cast<std::size_t>(std::exchange(*taken.back()->data(), std::byte{1}));
    }
    for (BufferPtr& buffer : taken) pool.give_back(std::move(buffer));
    return reused;
  };
  for (const std::size_t count : {16, 4, 64}) {
    CHECK(cycle(kept / count, count) == 0);
    CHECK(cycle(kept / count, count) == count);
  }
  // Freeing makes system calls, so it waits until the caller has let go of its lock.
  CHECK(heap->usage().used == 3 * kept);
  pool.take_slow_work().perform(lamella);
  CHECK(heap->usage().used == kept);
}

TEST_CASE("the room of a huge buffer is free at once, and so is most of a fixed heap's") {
  constexpr std::size_t spare = std::size_t{1} << 20;
  for (const Heap::Growth growth : {Heap::Growth::dynamic, Heap::Growth::fixed}) {
    const auto heap = std::make_shared<Heap>(4 * spare, growth);
    const Doorbell doorbell;
    LocalLamella lamella(0, *heap, doorbell);
    BufferPool pool(*heap, lamella, spare);
    pool.give_back(pool.take(spare / 2));
    CHECK(heap->usage().used == 0);
    std::vector<BufferPtr> taken(16);
    for (BufferPtr& buffer : taken) buffer = pool.take(spare / taken.size());
    for (BufferPtr& buffer : taken) pool.give_back(std::move(buffer));
    CHECK(heap->usage().used == (growth == Heap::Growth::fixed ? spare / 4 : spare));
  }
}
