#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/detail/executor/spawned_task.hpp>
#include <lamellar/detail/support/convert.hpp>
#include <lamellar/kvs.hpp>
#include <lamellar/schedule.hpp>
#include <lamellar/stats.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

namespace detail {
class Runtime;

LAMELLAR_EXPORT World& world_of(const TeamState& team) noexcept;

template <class F>
concept Spawnable = std::move_constructible<std::decay_t<F>> && std::invocable<std::decay_t<F>&>;
}  // namespace detail

/// The job: the team of all PEs, and this process's part in it. A process has one at a time. The
/// thread that makes it becomes worker 0 whenever it waits, and must be the one to destroy it.
class LAMELLAR_EXPORT World final : public Team {
 public:
  /// Collective. Joins the job that the `LAMELLAR_*` variables describe, which is this process
  /// alone when no launcher started it. Throws ConfigError for a bad setting, and Error if the
  /// other PEs do not arrive.
  World();
  explicit World(const Config& config);

  /// Collective. Starts from a store instead of a launcher, as PE `my_pe` of `num_pes`. The store
  /// is needed only during the call, and by one starting job at a time.
  World(const Config& config, const Kvs& kvs, Pe my_pe, std::size_t num_pes);

  /// Collective. Quiesces, runs the exit callbacks and shuts down. During stack unwinding it ends
  /// the job instead.
  ~World();

  World(const World&) = delete;
  World& operator=(const World&) = delete;

  /// The settings in force, with the back end and the thread count that were chosen.
  [[nodiscard]] const Config& config() const noexcept;

  /// This PE's workers, counting the main thread.
  [[nodiscard]] std::size_t num_threads() const noexcept { return config().threads; }

  /// How often `lamellar-run --max-restarts` has started this job again.
  [[nodiscard]] std::size_t restarts() const noexcept;
  /// Whether this PE stands in for one that was lost in the attempt before. None does for the PEs
  /// of a lost host.
  [[nodiscard]] bool is_recovery() const noexcept;

  /// This PE's counters, with no communication. `Stats::Of::job` asks every PE, waits, and gives
  /// the sums; `heap_peak` is then the largest, which is what LAMELLAR_HEAP_SIZE has to hold.
  [[nodiscard]] Stats stats(Stats::Of whom = Stats::Of::this_pe) const;

  /// Has `f()` called by the destructor, on the main thread, once the job is quiet and while
  /// messaging still works. The last added runs first. If one throws, the job ends.
  template <std::invocable F>
  void on_exit(F f) const {
    add_exit_callback([held = std::make_shared<F>(std::move(f))] { (*held)(); });
  }

  /// Ends every PE at once with this exit status, after printing the message on this one. No
  /// destructor or exit callback runs. A status outside 0 to 255 becomes 1.
  [[noreturn]] void abort(int status, std::string_view message) const noexcept;

  /// The world PEs from which no heartbeat has come for longer than `timeout`, in order. Local. A
  /// PE that computes is not silent. None is listed before it has missed three beats, which takes
  /// about 0.6 s, and if a host's first PE is silent, so are its others to the other hosts.
  template <class Rep, class Period>
  [[nodiscard]] std::vector<Pe> dead_pes(std::chrono::duration<Rep, Period> timeout) const {
    return silent_pes(timeout);
  }

  /// Not public.
  friend detail::Runtime& runtime_of(const World& world) noexcept { return *world.runtime_; }

  /// Runs `f()`, which may capture, as a task on this PE. The future gives its result or rethrows
  /// its exception; if `f` returns a future, that one's. A caller that is far ahead of its tasks
  /// waits.
  template <detail::Spawnable F>
  auto spawn(F&& f) const {
    using Spawned = detail::SpawnedTask<detail::AsTask, std::decay_t<F>>;
    detail::TaskHost& host = detail::TaskHost::current();
    auto task = std::make_unique<Spawned>(detail::AsTask{&host}, std::forward<F>(f));
    host.pace_spawning(sizeof(Spawned));
    host.begin_task(*task);
    return Future<typename Spawned::Result>(task.release());
  }

  /// Calls `f(i)` for each `i` from `begin` up to `end` on this PE's workers, and returns when
  /// done. `i` has the bounds' common type. If a call throws, this rethrows the first exception
  /// once the calls that had started have ended.
  template <std::integral Begin, std::integral End, class F,
            class Index = std::common_type_t<Begin, End>>
    requires std::invocable<F&, Index>
  void parallel_for(Begin begin, End end, F&& f, Schedule schedule = {}) const {
    if (std::cmp_greater_equal(+begin, +end)) return;
    const auto first = static_cast<std::uint64_t>(detail::convert<Index>(begin));
    run_loop(static_cast<std::uint64_t>(end) - first, schedule,
             [&f, first](std::uint64_t from, std::uint64_t to) {
               for (std::uint64_t i = from; i < to; ++i)
                 std::invoke(f, static_cast<Index>(first + i));
             });
  }

 private:
  explicit World(std::unique_ptr<detail::Runtime> runtime);

  [[nodiscard]] std::vector<Pe> silent_pes(detail::Seconds timeout) const;
  void add_exit_callback(std::function<void()> callback) const;
  void run_loop(std::uint64_t count, Schedule schedule,
                detail::FunctionRef<void(std::uint64_t, std::uint64_t)> body) const;

  std::unique_ptr<detail::Runtime> runtime_;
  int exceptions_at_start_;
};

}  // namespace lamellar
