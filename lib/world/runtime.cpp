#include "lib/world/runtime.hpp"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include <lamellar/detail/elementwise.hpp>
#include <lamellar/error.hpp>
#include <lamellar/task.hpp>

#include "lib/collectives/quiescence.hpp"
#include "lib/objects/teams.hpp"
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

std::vector<Card> take_census(Bootstrap& bootstrap, Config& config, const Vigil& vigil) {
  std::vector<Card> cards = exchange_cards(bootstrap, config, vigil.token());
  choose_backend(config, cards, bootstrap.my_pe());
  return cards;
}

}  // namespace

Runtime::Runtime(const Config& config, Join join)
    : config_(adopt(config)),
      fork_watch_(refuse_calls_in_child),
      bootstrap_(join(config_)),
      my_pe_(bootstrap_->my_pe()),
      vigil_(bootstrap_->num_pes()),
      cards_(take_census(*bootstrap_, config_, vigil_)),
      liveness_(join_liveness_tree(), my_pe_, config_),
      transport_(config_, *bootstrap_, cards_),
      groups_(my_pe_, cards_.size()),
      channel_(config_, groups_, *transport_.heap(), transport_.lamella(), transport_.doorbell()),
      executor_(plan_threads(*openmp_places_)),
      profile_(config_, *bootstrap_, executor_.num_threads()),
      messenger_(config_, groups_, executor_, channel_),
      collectives_(messenger_, groups_.world(), config_.barrier_dissemination_factor),
      registry_(std::make_shared<Registry>(messenger_, transport_.heap())),
      roll_call_(liveness_, groups_, [this] { return doing(); }),
      stall_report_(Seconds(config_.deadlock_warning_timeout), liveness_, roll_call_, messenger_) {
  messenger_.dispatcher().add_service(ServiceId::collectives, collective_service_);
  registry_->set_stand_in(Reach::team, make_team_stand_in);
  registry_->set_stand_in(Reach::one_sided, make_window_stand_in);
  bootstrap_.reset();
  config_.pe_id = my_pe_;
  config_.num_pes = cards_.size();
}

LivenessTree Runtime::join_liveness_tree() {
  vigil_.begin(cards_, my_pe_);
  LivenessTree tree = grow_liveness_tree(config_, *bootstrap_, cards_);
  vigil_.end();
  return tree;
}

Executor::Options Runtime::plan_threads(const AllOpenMpPlaces& openmp_places) {
  const std::vector<Pe> pes = pes_alike(cards_, my_pe_, &Card::kernel);
  const CpuShares shares(cards_, pes);
  const Card& own = cards_[my_pe_];
  config_.threads = shares.threads(own);
  if (own.threads == 0 && openmp_places.cpus_left_out() != 0 && pes.front() == my_pe_) {
    log(LogLevel::warn, fmt::format("OpenMP's places leave out {} of this PE's CPUs, so it has "
                                    "only {} worker{}; widen OMP_PLACES, or set LAMELLAR_THREADS",
                                    openmp_places.cpus_left_out(), config_.threads,
                                    config_.threads == 1 ? "" : "s"));
  }
  if (config_.batch_op_threads == 0)
    config_.batch_op_threads = std::max<std::size_t>(config_.threads / 4, 1);
  // More PEs than CPUs is an ordinary way to test; more workers is a setting worth changing.
  const auto culprit = std::ranges::find_if(pes, [&](Pe pe) {
    return shares.threads(cards_[pe]) > 1 && shares.oversubscribed(cards_[pe]);
  });
  if (culprit != pes.end() && *culprit == my_pe_) {
    log(LogLevel::warn,
        fmt::format(
            "there are more workers than CPUs: this PE has {} on {} CPU{}, and the host has "
            "{} PE{}; lower LAMELLAR_THREADS or give each PE more CPUs (srun -c)",
            config_.threads, own.cpus.size(), own.cpus.size() == 1 ? "" : "s", pes.size(),
            pes.size() == 1 ? "" : "s"));
  }
  return {config_.threads, config_.stack_size, shares.oversubscribed(own),
          config_.executor == "asio" ? TaskQueue::Kind::asio : TaskQueue::Kind::stealing};
}

void Runtime::start() {
  set_log_pe(my_pe_);
  // A launcher's pipe would otherwise get whole blocks, late and cut in the middle of a line.
  if (cards_.size() > 1) {
    std::fflush(stdout);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
  }
  if (my_pe_ == 0) {
    for (const std::string& warning : unknown_name_warnings(read_environment())) {
      log(LogLevel::warn, warning);
    }
  }
  log(LogLevel::info, fmt::format("started as one of {} PEs, on {} with {} threads", cards_.size(),
                                  config_.backend, config_.threads));
  liveness_.started();
  executor_.start(messenger_, profile_.recorder());
  if (config_.deadlock_warning_timeout != 0)
    blocked_threads_.emplace(executor_, Seconds(config_.deadlock_warning_timeout));
  openmp_places_.reset();
}

void Runtime::on_exit(std::function<void()> callback) {
  const std::lock_guard lock(exit_mutex_);
  exit_callbacks_.push_back(std::move(callback));
}

RollCall::Doing Runtime::doing() {
  const bool is_idle =
      executor_.main_waits() && is_even(messenger_.activity().tasks) &&
      is_even({&group().messages, 1}) &&
      messenger_.count_runs(&Tally::finished) == messenger_.count_runs(&Tally::started);
  if (!is_idle) return RollCall::Doing::work;
  // An object's destructor may still call a collective.
  return ending_ && is_even({&messenger_.activity().upkeep, 1}) ? RollCall::Doing::ending
                                                                : RollCall::Doing::waiting;
}

bool Runtime::any_has_exit_callbacks() {
  // The job is quiet, so no other thread adds one.
  return all_reduce_now(group(), !exit_callbacks_.empty(), op::bit_or, Call::end_world);
}

std::function<void()> Runtime::take_exit_callback() {
  const std::lock_guard lock(exit_mutex_);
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
  quiesce(group(), Call::end_world);
  ending_ = false;
  // A callback may send, and may add callbacks on any PE.
  while (any_has_exit_callbacks()) {
    while (const std::function<void()> callback = take_exit_callback()) callback();
    quiesce(group(), Call::end_world);
  }
  profile_.write(*group().world);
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

Pe Runtime::first_pe_on_host() const { return pes_alike(cards_, my_pe_, &Card::place).front(); }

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
