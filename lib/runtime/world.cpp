#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <exception>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>
#include <lamellar/per_worker.hpp>
#include <lamellar/world.hpp>

#include "executor/parallel_for.hpp"
#include "lib/bootstrap/kvs_bootstrap.hpp"
#include "lib/bootstrap/launcher.hpp"
#include "lib/runtime/runtime.hpp"
#include "lib/support/failure.hpp"

namespace lamellar {
namespace {

std::atomic<bool> world_exists{false};

struct OwnStats : detail::RuntimeHandler {
  Stats operator()(Context& here) const { return here.world().stats(); }
};

std::unique_ptr<detail::Runtime> start_only_runtime(const Config& config,
                                                    detail::Runtime::Join join) {
  if (world_exists.exchange(true))
    throw Error("this process already has a World; pass that one on");
  try {
    return std::make_unique<detail::Runtime>(config, join);
  } catch (...) {
    world_exists = false;
    throw;
  }
}

}  // namespace

World& detail::world_of(const TeamState& team) noexcept {
  return team.attribute<Runtime>().world();
}

World& Context::world() const noexcept { return detail::world_of(*team_state_); }

Team Team::split_by_host() const {
  return split(
      static_cast<std::int64_t>(team_state_->attribute<detail::Runtime>().placement().host));
}

World::World() : World(Config::from_env()) {}

World::World(const Config& config)
    : World(start_only_runtime(config,
                               [](const Config& checked) { return detail::join_job(checked); })) {}

World::World(const Config& config, const Kvs& kvs, Pe my_pe, std::size_t num_pes)
    : World(start_only_runtime(config, [&](const Config& checked) {
        return detail::join_in_store(kvs.client(), my_pe, num_pes,
                                     detail::Seconds(checked.startup_timeout));
      })) {}

World::World(std::unique_ptr<detail::Runtime> runtime)
    : Team(runtime->team_state()),
      runtime_(std::move(runtime)),
      exceptions_at_start_(std::uncaught_exceptions()) {
  // Handlers can run from here on, and may ask for the World.
  detail::TaskHost::set_for_process(&team_state_of(*this).attribute<detail::Messenger>().spawner());
  detail::or_fail([this] { runtime_->start(*this); });
}

World::~World() {
  if (detail::is_forked_child()) {
    // The job is the parent's to end, and the threads that this would join are not here.
    [[maybe_unused]] static const detail::Runtime* const left_alive = runtime_.release();
    return;
  }
  if (std::uncaught_exceptions() > exceptions_at_start_) {
    detail::fail(
        "an exception is leaving the World's scope, and the other PEs cannot know of it; "
        "catch it while the World is alive");
  }
  detail::or_fail([this] { runtime_->shut_down(); });
  detail::TaskHost::set_for_process(nullptr);
  runtime_.reset();
  world_exists = false;
}

const Config& World::config() const noexcept { return runtime_->config(); }

std::size_t World::restarts() const noexcept {
  return runtime_->supervisor() != nullptr ? runtime_->supervisor()->attempt.restarts : 0;
}

bool World::is_recovery() const noexcept {
  return runtime_->supervisor() != nullptr && runtime_->supervisor()->attempt.is_recovery;
}

Stats World::stats(Stats::Of whom) const {
  if (whom == Stats::Of::this_pe) return runtime_->stats();
  using Counters = std::array<std::uint64_t, sizeof(Stats) / sizeof(std::uint64_t)>;
  Counters sums{};
  std::uint64_t peak = 0;
  detail::NoSuspendScope::check_wait();
  for (const Stats& own : exec_am_all(OwnStats{}).get()) {
    std::ranges::transform(sums, std::bit_cast<Counters>(own), sums.begin(), std::plus{});
    peak = std::max(peak, own.heap_peak);
  }
  auto job = std::bit_cast<Stats>(sums);
  job.heap_peak = peak;
  return job;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs a World to exist
void World::abort(int status, std::string_view message) const noexcept {
  constexpr int highest_status = 255;
  const int kept = status < 0 || status > highest_status ? 1 : status;
  detail::fail(fmt::format("abort({}): {}", status, message), kept, kept);
}

std::vector<Pe> World::silent_pes(detail::Seconds timeout) const {
  return runtime_->liveness().silent_for(timeout);
}

void World::add_exit_callback(std::function<void()> callback) const {
  runtime_->on_exit(std::move(callback));
}

void World::run_loop(std::uint64_t count, Schedule schedule,
                     detail::FunctionRef<void(std::uint64_t, std::uint64_t)> body) const {
  detail::parallel_for(team_state_of(*this).attribute<detail::Messenger>().executor(), count,
                       schedule, body);
}

}  // namespace lamellar
