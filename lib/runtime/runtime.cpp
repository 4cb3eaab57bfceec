#include "lib/runtime/runtime.hpp"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>
#include <lamellar/task.hpp>

#include "lib/collectives/quiescence.hpp"
#include "lib/objects/team_split.hpp"
#include "lib/objects/window.hpp"
#include "lib/support/log.hpp"
#include "lib/support/posix.hpp"
#include "lib/support/setting_values.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

/// Checks the settings, and applies those that hold for the whole process.
Config adopt(const Config& given) {
  fill_standard_descriptors();
  // A PE holds descriptors for each peer, and Slurm passes on the soft limit of a login shell.
  raise_descriptor_limit();
  Config config = validated(given);
  constexpr std::array levels{"error", "warn", "info", "debug"};
  set_log_level(static_cast<LogLevel>(std::ranges::find(levels, config.log) - levels.begin()));
  set_log_pe(config.pe_id);
  enable_warning(Warning::blocking_call, config.blocking_call_warning);
  enable_warning(Warning::dropped_future, config.dropped_unused_handle_warning);
  enable_warning(Warning::unsent_group, config.unspawned_task_warning);
  return config;
}

/// The child has none of the runtime's threads, and must not use the memory that it shares with
/// the PE to send.
void refuse_calls_in_child() noexcept {
  static std::optional<NoRuntimeCalls> for_good;
  for_good.emplace("a process that a PE has forked");
}

/// Also makes the choices that depend on where the PEs are.
Census meet_peers(Bootstrap& bootstrap, Config& config, const StartupWatchdog& watchdog) {
  Census census = take_census(
      bootstrap, PeerInfo::of_this_process(bootstrap.my_pe(), config, watchdog.token()));
  choose_backend(config, census, bootstrap.my_pe());
  choose_routing(config, census.layout.num_pes(), census.least_budget_per_worker);
  return census;
}

}  // namespace

Runtime::Runtime(const Config& config, Join join)
    : config_(adopt(config)),
      fork_watch_(refuse_calls_in_child),
      bootstrap_(join(config_)),
      my_pe_(bootstrap_->my_pe()),
      watchdog_(bootstrap_->num_pes()),
      census_(meet_peers(*bootstrap_, config_, watchdog_)),
      grid_(census_.layout),
      liveness_(join_liveness_tree(), census_.layout, my_pe_, config_),
      transport_(config_, *bootstrap_, census_, grid_, std::move(*host_usage_)),
      teams_(my_pe_, census_.layout),
      routes_(config_.routing == "grid" ? std::make_unique<Routes>(grid_, my_pe_) : nullptr),
      channel_(config_, my_pe_, grid_, teams_, *transport_.heap(), transport_.lamella(),
               transport_.doorbell()),
      executor_(plan_threads(*openmp_places_)),
      profile_(config_, *bootstrap_, executor_.num_threads()),
      messenger_(config_, teams_, executor_, channel_, routes_.get()),
      rma_(channel_, teams_.world()),
      collectives_(messenger_, teams_.world(), config_.barrier_dissemination_factor),
      registry_(std::make_shared<Registry>(messenger_, transport_.heap())),
      straggler_probe_(liveness_, teams_, [this] { return doing(); }),
      stall_report_(Seconds(config_.deadlock_warning_timeout), liveness_, straggler_probe_,
                    messenger_) {
  messenger_.dispatcher().add_service(ServiceId::collectives, collective_service_);
  registry_->set_proxy_maker(ObjectScope::team, make_team_proxy);
  registry_->set_proxy_maker(ObjectScope::one_sided, make_window_proxy);
  teams_.world().set_attribute(*this);
  bootstrap_.reset();
  config_.pe_id = my_pe_;
  config_.num_pes = grid_.num_pes();
}

LivenessTree Runtime::join_liveness_tree() {
  watchdog_.begin(census_, my_pe_);
  const std::vector<Pe> near = census_.layout.pes_on_host_of(my_pe_);
  HostStar host(census_.own.tokens.front() + "/liveness", near, my_pe_,
                Seconds(config_.startup_timeout));
  host_usage_ = std::make_unique<HostUsage>(
      host.broadcast(host.is_hub() ? HostUsage::create(near.size()) : UniqueFd()), near.size(),
      std::ranges::find(near, my_pe_) - near.begin());
  LivenessTree tree = grow_liveness_tree(config_, *bootstrap_, census_, std::move(host));
  watchdog_.end();
  return tree;
}

Executor::Options Runtime::plan_threads(const AllOpenMpPlaces& openmp_places) {
  const Placement& own = census_.own;
  const bool takes_its_share = std::exchange(config_.threads, own.threads) == 0;
  if (takes_its_share && openmp_places.cpus_left_out() != 0 && own.is_first_on_kernel) {
    log(LogLevel::warn, fmt::format("OpenMP's places leave out {} of this PE's CPUs, so it has "
                                    "only {} worker{}; widen OMP_PLACES, or set LAMELLAR_THREADS",
                                    openmp_places.cpus_left_out(), config_.threads,
                                    config_.threads == 1 ? "" : "s"));
  }
  if (config_.batch_op_threads == 0) config_.batch_op_threads = config_.threads;
  // More PEs than CPUs is an ordinary way to test; more workers is a setting worth changing.
  if (own.has_too_many_workers) {
    log(LogLevel::warn,
        fmt::format(
            "there are more workers than CPUs: this PE has {} on {} CPU{}, and the host has "
            "{} PE{}; lower LAMELLAR_THREADS or give each PE more CPUs (srun -c)",
            config_.threads, own.cpus, own.cpus == 1 ? "" : "s", own.pes_on_kernel,
            own.pes_on_kernel == 1 ? "" : "s"));
  }
  return {config_.threads, config_.stack_size, own.is_oversubscribed,
          config_.executor == "asio" ? TaskQueue::Kind::asio : TaskQueue::Kind::stealing,
          own.pes_per_cpu};
}

void Runtime::start(World& world) {
  world_ = &world;
  set_log_pe(my_pe_);
  // A launcher's pipe would otherwise get whole blocks, late and cut in the middle of a line.
  if (grid_.num_pes() > 1) {
    std::fflush(stdout);
    // Without a new buffer, glibc goes on filling the old one of a stream that has been used.
    static char* const buffer = new char[BUFSIZ];
    std::setvbuf(stdout, buffer, _IOLBF, BUFSIZ);
  }
  if (my_pe_ == 0) {
    for (const std::string& warning : unknown_name_warnings(read_environment())) {
      log(LogLevel::warn, warning);
    }
  }
  log(LogLevel::info, fmt::format("started as one of {} PEs, on {} with {} threads",
                                  grid_.num_pes(), config_.backend, config_.threads));
  if (my_pe_ == 0) {
    log(LogLevel::info, routes_ ? fmt::format("the routing is grid, with {} rows", grid_.num_rows())
                                : "the routing is direct");
  }
  liveness_.started();
  executor_.start(messenger_, profile_.recorder());
  if (config_.deadlock_warning_timeout != 0)
    blocked_threads_.emplace(executor_, Seconds(config_.deadlock_warning_timeout));
  openmp_places_.reset();
}

void Runtime::on_exit(std::function<void()> callback) {
  const ScopedLock lock(exit_mutex_);
  exit_callbacks_.push_back(std::move(callback));
}

StragglerProbe::Doing Runtime::doing() {
  const bool has_no_work =
      executor_.main_waits() && is_idle(messenger_.activity().tasks) &&
      is_idle({&team_state().messages, 1}) &&
      messenger_.count_runs(&WorkCounter::finished) == messenger_.count_runs(&WorkCounter::started);
  if (!has_no_work) return StragglerProbe::Doing::work;
  // An object's destructor may still call a collective.
  return ending_ && is_idle({&messenger_.activity().background, 1})
             ? StragglerProbe::Doing::ending
             : StragglerProbe::Doing::waiting;
}

bool Runtime::any_has_exit_callbacks() {
  ScopedLock lock(exit_mutex_);
  const bool has_any = !exit_callbacks_.empty();
  lock.unlock();
  return all_reduce_now(team_state(), has_any, op::bit_or, Call::end_world);
}

std::function<void()> Runtime::take_exit_callback() {
  const ScopedLock lock(exit_mutex_);
  if (exit_callbacks_.empty()) return {};
  std::function<void()> last = std::move(exit_callbacks_.back());
  exit_callbacks_.pop_back();
  return last;
}

void Runtime::shut_down() {
  const Worker* worker = Worker::current();
  if (worker == nullptr || worker->index() != 0 || worker->fiber() != nullptr) {
    throw Error(
        "the World is being destroyed from a task, a handler or another thread than the "
        "one that made it");
  }
  const WaitSite site("~World");
  ending_ = true;
  quiesce(team_state(), Call::end_world);
  ending_ = false;
  // A callback may send, and may add callbacks on any PE.
  while (any_has_exit_callbacks()) {
    while (const std::function<void()> callback = take_exit_callback()) callback();
    quiesce(team_state(), Call::end_world);
  }
  profile_.write(*world_, [this] { return stats(); });
  for (const LongWait wait; !or_fail_in_network([this] { return channel_.drain(); });)
    sleep_for(std::chrono::microseconds(50));
  liveness_.leave();
  blocked_threads_.reset();
  executor_.stop();
  registry_->close();
  if (const Heap::Usage heap = transport_.heap()->usage(); heap.pools > 1) {
    constexpr std::size_t mebibyte = std::size_t{1} << 20;
    log(LogLevel::warn,
        fmt::format("the heap grew to {} pools; LAMELLAR_HEAP_SIZE={} would hold all in one",
                    heap.pools, format_size(round_up(heap.capacity, mebibyte))));
  }
}

Stats Runtime::stats() {
  const Heap::Usage heap = transport_.heap()->usage();
  Stats stats{.tasks_spawned = executor_.tasks().pushes(),
              .steals = executor_.tasks().steals(),
              .heap_used = heap.used,
              .heap_peak = heap.peak,
              .heap_capacity = heap.capacity,
              .heap_pools = heap.pools};
  messenger_.add_counters(stats);
  return stats;
}

}  // namespace lamellar::detail
