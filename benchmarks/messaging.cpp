// Messages, collectives and regions.
#include <atomic>

#include "benchmarks/measure.hpp"

namespace bench {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

lamellar::Pe next_pe(const World& world) { return (world.my_pe() + 1) % world.num_pes(); }

std::atomic<std::uint64_t> posted{0};

template <int Name>
constexpr auto add_to_posted =
    [](std::uint64_t value) { posted.fetch_add(value, std::memory_order_relaxed); };

template <class Send>
[[gnu::noinline]] void send_all(const World& world, lamellar::Pe peer, std::uint64_t count,
                                Send send) {
  for (std::uint64_t i = 0; i < count; ++i) send(world, peer, i);
}

/// `send(world, peer, value)` must get the value added to `posted` there.
template <class Send>
Result post_rate(const World& world, std::size_t count, Send send) {
  const lamellar::Pe peer = next_pe(world);
  posted = 0;
  const Result result = rate(world, count, [&] {
    send_all(world, peer, count, send);
    world.wait_all();
  });
  require(posted == runs * (count * (count - 1) / 2));
  return result;
}

Result post(const World& world) {
  return post_rate(world, updates, [](const World& team, lamellar::Pe peer, std::uint64_t value) {
    team.post(peer, add_to_posted<0>, value);
  });
}

/// Each message is for another handler than the one before.
Result post_mixed(const World& world) {
  return post_rate(world, updates / 10,
                   [](const World& team, lamellar::Pe peer, std::uint64_t value) {
                     if (value % 2 == 0) {
                       team.post(peer, add_to_posted<0>, value);
                     } else {
                       team.post(peer, add_to_posted<1>, value);
                     }
                   });
}

Result post_text(const World& world) {
  const std::string text = "twelve bytes";
  return post_rate(world, updates, [&](const World& team, lamellar::Pe peer, std::uint64_t value) {
    team.post(
        peer,
        [](const std::string& given, std::uint64_t number) {
          require(given.size() == 12);
          add_to_posted<0>(number);
        },
        text, value);
  });
}

Result post_with_darc(const World& world) {
  using Sum = lamellar::Darc<std::atomic<std::uint64_t>>;
  const Sum sum = lamellar::make_darc<std::atomic<std::uint64_t>>(world, 0);
  const lamellar::Pe peer = next_pe(world);
  const auto add = [](const Sum& there, std::uint64_t value) {
    there->fetch_add(value, std::memory_order_relaxed);
  };
  const Result result = rate(world, updates, [&] {
    send_all(world, peer, updates, [&](const World& team, lamellar::Pe to, std::uint64_t value) {
      team.post(to, add, sum, value);
    });
    world.wait_all();
  });
  require(*sum == runs * (updates * (updates - 1) / 2));
  return result;
}

Result futures_in_flight(const World& world) {
  const auto start = [&world, peer = next_pe(world)](std::uint64_t i) {
    return world.exec_am_pe(peer, [](std::uint64_t value) { return value + 1; }, i);
  };
  return rate_of_futures(world, updates / 5, start,
                         [](std::uint64_t i, std::uint64_t result) { require(result == i + 1); });
}

Result round_trip(const World& world) {
  std::uint64_t word = 0;
  const Result result = latency(world, [&] {
    if (world.my_pe() != 0) return;
    word =
        world.exec_am_pe(next_pe(world), [](std::uint64_t value) { return value + 1; }, word).get();
  });
  require(world.my_pe() != 0 || word == runs * latency_steps);
  return result;
}

Result barrier(const World& world) {
  return latency(world, [&] { world.barrier(); });
}

Result all_reduce(const World& world) {
  double sum = 0;
  const Result result = latency(world, [&] { sum = world.all_reduce(1.0, lamellar::op::sum); });
  require(sum == static_cast<double>(world.num_pes()));
  return result;
}

Result all_reduce_bulk(const World& world) {
  std::vector<double> values(mebibyte / sizeof(double));
  const auto reduce = [&] { world.all_reduce_in_place(values, lamellar::op::sum); };
  const Result result = latency(world, reduce, bulk_steps);
  std::ranges::fill(values, 1);
  reduce();
  require(std::ranges::count(values, world.num_pes()) == std::ssize(values));
  return result;
}

Result broadcast_bulk(const World& world) {
  std::vector<double> values(mebibyte / sizeof(double), world.my_pe() == 0 ? 1 : 0);
  const Result result = latency(world, [&] { world.broadcast_in_place(values, 0); }, bulk_steps);
  require(std::ranges::count(values, 1) == std::ssize(values));
  return result;
}

Result region_put(const World& world) {
  const lamellar::SharedMemoryRegion<char> region(world, mebibyte);
  const std::vector<char> block(mebibyte, 1);
  const Result each = latency(
      world,
      [&] {
        if (world.my_pe() == 0) region.put_from(next_pe(world), 0, block).get();
      },
      bulk_steps);
  require(world.my_pe() != 1 || std::ranges::equal(region.local(), block));
  return {mebibyte / each.value / 1e3, "GB/s"};
}

}  // namespace

void add_messaging(Kernels& kernels) {
  kernels.insert({{"post", post},
                  {"post_mixed", post_mixed},
                  {"post_text", post_text},
                  {"post_with_darc", post_with_darc},
                  {"futures_in_flight", futures_in_flight},
                  {"round_trip", round_trip},
                  {"barrier", barrier},
                  {"all_reduce_8", all_reduce},
                  {"all_reduce_1mib", all_reduce_bulk},
                  {"broadcast_1mib", broadcast_bulk},
                  {"put_1mib", region_put}});
}

}  // namespace bench
