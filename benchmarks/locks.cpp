// Handlers that each take one lock briefly, beside two busy threads that stand for a node's other
// users. A lock that forms convoys makes a second worker far slower than one.
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "benchmarks/measure.hpp"

namespace bench {
namespace {

using Counts = std::map<std::uint64_t, std::uint64_t>;

template <class Mutex>
struct Locked {
  Mutex mutex;
  Counts counts;
};

void work(Counts& counts, std::uint64_t i) { ++counts[i % 6007]; }

template <class Object, class Handler>
Result beside_busy_threads(const World& world, const Object& object, Handler handler,
                           std::size_t busy = 2) {
  std::vector<std::jthread> others(busy);
  for (std::jthread& other : others) {
    other = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  const std::size_t count = updates / 20;
  return rate(world, count, [&] {
    for (std::uint64_t i = 0; i < count; ++i) world.post(world.my_pe(), handler, object, i);
    world.quiesce();
  });
}

template <std::size_t Busy>
Result mutex(const World& world) {
  using Shared = lamellar::Darc<Locked<lamellar::Mutex>>;
  return beside_busy_threads(
      world, lamellar::make_darc<Locked<lamellar::Mutex>>(world),
      [](const Shared& part, std::uint64_t i) {
        const std::lock_guard lock(part->mutex);
        work(part->counts, i);
      },
      Busy);
}

/// Three in four only read.
Result shared_mutex(const World& world) {
  using Shared = lamellar::Darc<Locked<lamellar::SharedMutex>>;
  return beside_busy_threads(world, lamellar::make_darc<Locked<lamellar::SharedMutex>>(world),
                             [](const Shared& part, std::uint64_t i) {
                               if (i % 4 == 0) {
                                 const std::lock_guard lock(part->mutex);
                                 return work(part->counts, i);
                               }
                               const std::shared_lock lock(part->mutex);
                               require(!part->counts.contains(6007 + i % 6007));
                             });
}

template <class Darc>
Result rw_darc(const World& world, const Darc& darc) {
  return beside_busy_threads(world, darc,
                             [](const Darc& part, std::uint64_t i) { work(*part.write(), i); });
}

template <class Array>
Result guard(const World& world) {
  return beside_busy_threads(
      world, Array(world, 6007 * world.num_pes()),
      [](const Array& array, std::uint64_t i) { ++array.write_local_data()[i % 6007]; });
}

Result visitor(const World& world) {
  using Map = lamellar::HashMap<std::uint64_t, std::uint64_t>;
  return beside_busy_threads(world, Map(world), [](const Map& map, std::uint64_t i) {
    map.post_visit(i % 3, [](std::uint64_t& count) { ++count; });
  });
}

}  // namespace

void add_locks(Kernels& kernels) {
  kernels["lock_quiet_mutex"] = mutex<0>;
  kernels["lock_mutex"] = mutex<2>;
  kernels["lock_shared_mutex"] = shared_mutex;
  kernels["lock_local_rw_darc"] = [](const World& world) {
    return rw_darc(world, lamellar::make_local_rw_darc<Counts>(world));
  };
  kernels["lock_global_rw_darc"] = [](const World& world) {
    return rw_darc(world, lamellar::make_global_rw_darc<Counts>(world));
  };
  kernels["lock_local_array"] = guard<lamellar::LocalLockArray<std::uint64_t>>;
  kernels["lock_global_array"] = guard<lamellar::GlobalLockArray<std::uint64_t>>;
  kernels["lock_visitor"] = visitor;
}

}  // namespace bench
