#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <numeric>
#include <random>

#include <fmt/format.h>

#include <lamellar/array.hpp>
#include <lamellar/darc.hpp>
#include <lamellar/memory_region.hpp>

#include "tools/check/findings.hpp"

namespace lamellar::check {
namespace {

using Words = std::vector<std::uint64_t>;
using Region = SharedMemoryRegion<std::uint64_t>;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::size_t mebibyte_of_words = std::size_t{1} << 17;

/// The PEs in a ring whose steps lead from one host to the next while there is one with PEs left.
class Ring {
 public:
  Ring(const std::vector<Pe>& host_of, Pe my_pe) : order_(host_of.size()) {
    std::map<Pe, std::size_t> on_host;
    std::vector<std::size_t> rank_on_host;
    for (const Pe host : host_of) rank_on_host.push_back(on_host[host]++);
    hosts = on_host.size();
    std::iota(order_.begin(), order_.end(), Pe{0});
    std::ranges::sort(order_, {}, [&](Pe pe) { return std::pair(rank_on_host[pe], pe); });
    own_ = static_cast<std::size_t>(std::ranges::find(order_, my_pe) - order_.begin());
  }

  [[nodiscard]] Pe ahead(std::size_t steps) const { return order_[(own_ + steps) % order_.size()]; }
  [[nodiscard]] Pe behind(std::size_t steps) const {
    return ahead(order_.size() - steps % order_.size());
  }

  std::size_t hosts = 0;

 private:
  std::vector<Pe> order_;
  std::size_t own_;
};

Words pattern(std::size_t size, std::uint64_t seed) {
  Words words(size);
  std::ranges::generate(words, std::mt19937_64(seed));
  return words;
}

std::optional<std::uint64_t> limit_on(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? std::nullopt : std::optional(limit.rlim_cur);
}

// Each check is collective, and says whether this PE saw what it should.

bool check_messages(const World& world, const Ring& ring) {
  using Sum = Darc<std::atomic<std::uint64_t>>;
  constexpr std::size_t posts = 20'000;
  const Sum sum = make_darc<std::atomic<std::uint64_t>>(world, 0);
  for (std::size_t i = 0; i < posts; ++i) {
    world.post(
        ring.ahead(1 + i % 16), [](const Sum& there, std::uint64_t n) { *there += n; }, sum, i);
  }
  bool is_right = true;
  for (const std::size_t size : {std::size_t{1}, std::size_t{2000}, mebibyte_of_words}) {
    const Words sent = pattern(size, world.my_pe());
    is_right &=
        world.exec_am_pe(ring.ahead(1), [](Words words) { return words; }, sent).get() == sent;
  }
  world.quiesce();
  return is_right && *sum == posts * (posts - 1) / 2;
}

bool check_puts_and_gets(const World& world, const Ring& ring) {
  const Region region(world, mebibyte_of_words);
  bool is_right = true;
  for (const std::size_t size : {std::size_t{1}, std::size_t{2000}, mebibyte_of_words}) {
    const Words sent = pattern(size, size + world.my_pe());
    region.put_from(ring.ahead(1), 0, sent).get();
    is_right &= region.get(ring.ahead(1), 0, size).get() == sent;
    world.barrier();
    is_right &=
        std::ranges::equal(region.local().first(size), pattern(size, size + ring.behind(1)));
    world.barrier();
  }
  return is_right;
}

bool check_atomics(const World& world, const Ring& ring, const Region& words) {
  constexpr std::uint64_t each = 100;
  std::vector<Future<std::uint64_t>> additions;
  for (std::size_t i = 0; i < 3 * each; ++i)
    additions.push_back(words.fetch_add(ring.ahead(i % 3), 0, 1));
  when_all(std::move(additions)).get();
  world.barrier();
  const auto [exchanged, previous] = words.compare_exchange(ring.ahead(1), 0, 3 * each, 7).get();
  return exchanged && words.swap(ring.ahead(1), 0, 0).get() == 7;
}

/// A PE that hears of a put must see it: its target by a signal, and a third PE by a get.
bool check_ordering(const World& world, const Ring& ring) {
  constexpr std::size_t size = 8192;
  const Region data(world, size);
  const Region signals(world, 1);
  const auto reads_last = [](const Region& there, Pe target) {
    return there.get(target, size - 1, 1).get().front();
  };
  bool is_right = true;
  for (std::uint64_t round = 1; round <= 20; ++round) {
    data.put_signal(ring.ahead(1), 0, Words(size, 2 * round), signals, 0).detach();
    signals.wait_until(0, round);
    is_right &= std::ranges::count(data.local(), 2 * round) == size;
    world.barrier();
    data.put(ring.ahead(1), 0, Words(size, 2 * round + 1)).get();
    is_right &=
        world.exec_am_pe(ring.ahead(2), reads_last, data, ring.ahead(1)).get() == 2 * round + 1;
    world.barrier();
  }
  return is_right;
}

/// The members' runs end inside pages, where a network file system is most likely to lose bytes.
bool check_shared_file(const World& world, const Ring& ring,
                       const std::filesystem::path& directory) {
  using Numbers = UnsafeArray<std::uint64_t>;
  constexpr std::size_t each = 1001;
  const std::filesystem::path path =
      directory /
      fmt::format("lamellar-check-{:08x}.npy", world.broadcast(std::random_device()(), 0));
  const Numbers saved(world, each * world.num_pes());
  saved.put(each * world.my_pe(), pattern(each, world.my_pe())).get();
  world.barrier();
  saved.save_npy(path);
  const auto remove = [&] {
    std::error_code ignored;
    if (world.my_pe() == 0) std::filesystem::remove(path, ignored);
  };
  try {
    const Numbers loaded = Numbers::load_npy(world, path);
    remove();
    return loaded.get(each * ring.ahead(1), each).get() == pattern(each, ring.ahead(1));
  } catch (const Error&) {
    remove();
    throw;
  }
}

Outcome run_check(const World& world, const char* name, detail::FunctionRef<bool()> check) {
  std::string failure;
  try {
    if (!check()) failure = fmt::format("PE {} got wrong data", world.my_pe());
  } catch (const Error& error) {
    failure = error.what();
  }
  const Pe first = world.all_reduce(failure.empty() ? world.num_pes() : world.my_pe(), op::min);
  return {name, first == world.num_pes() ? "" : world.broadcast(failure, first)};
}

/// The median, over as many calls as fit in a second.
double seconds_for(detail::FunctionRef<void()> call) {
  call();
  std::vector<Seconds> times;
  for (const auto end = Clock::now() + Seconds(1); times.size() < 2000 && Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    times.emplace_back(Clock::now() - start);
  }
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  return middle->count();
}

Speed measure(const World& world, const Region& region, const char* name, Pe pe) {
  Words block(region.size());
  const double gigabytes = static_cast<double>(block.size() * sizeof(block[0])) / 1e9;
  return {name, pe, 1e6 * seconds_for([&] { world.exec_am_pe(pe, [] {}).get(); }),
          gigabytes / seconds_for([&] { region.put_from(pe, 0, block).get(); }),
          gigabytes / seconds_for([&] { region.get_into(pe, 0, block).get(); })};
}

std::vector<Speed> measure_speeds(const World& world, const std::vector<Pe>& host_of) {
  const Region region(world, mebibyte_of_words);
  std::vector<Speed> speeds;
  for (const bool is_near : {true, false}) {
    const auto peer = std::find_if(host_of.begin() + 1, host_of.end(),
                                   [&](Pe host) { return (host == 0) == is_near; });
    if (world.my_pe() != 0 || peer == host_of.end()) continue;
    speeds.push_back(measure(world, region, is_near ? "within a host" : "between hosts",
                             static_cast<Pe>(peer - host_of.begin())));
  }
  world.barrier();
  return speeds;
}

}  // namespace

Findings examine(const World& world, const std::filesystem::path& directory) {
  PeFindings own{detail::report_pe(world),
                 {},
                 world.num_threads(),
                 limit_on(RLIMIT_MEMLOCK),
                 limit_on(RLIMIT_NOFILE)};
  const std::vector<Pe> host_of = world.all_gather(own.place.first_on_host);
  const Ring ring(host_of, world.my_pe());
  Pe peer = ring.ahead(1);
  for (std::size_t steps = 2; ring.hosts > 1 && host_of[peer] == own.place.first_on_host; ++steps)
    peer = ring.ahead(steps);
  world.exec_am_pe(peer, [] {}).get();
  own.path = detail::path_to(world, peer);

  Findings findings{world.config(), ring.hosts, false, world.gather(own, 0), {}, {}};
  const auto run = [&](const char* name, detail::FunctionRef<bool()> check) {
    findings.outcomes.push_back(run_check(world, name, check));
  };
  run("messages", [&] { return check_messages(world, ring); });
  run("puts and gets", [&] { return check_puts_and_gets(world, ring); });
  run("atomics", [&] { return check_atomics(world, ring, Region(world, 1)); });
  if (const Region words(world, 1, Atomics::network); words.has_network_atomics()) {
    findings.has_network_atomics = true;
    run("network atomics", [&] { return check_atomics(world, ring, words); });
  }
  run("ordering", [&] { return check_ordering(world, ring); });
  run("shared file", [&] { return check_shared_file(world, ring, directory); });
  findings.speeds = measure_speeds(world, host_of);
  return findings;
}

}  // namespace lamellar::check
