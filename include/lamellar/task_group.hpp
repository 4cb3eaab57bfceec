#pragma once

#include <utility>

#include <lamellar/detail/executor/throttle.hpp>
#include <lamellar/world.hpp>

namespace lamellar {

/// Sends and spawns as its team and the World do, and can wait for its own work alone, in a task or
/// handler too. Any number of tasks may use one at once. Its destructor waits.
class TaskGroup {
 public:
  explicit TaskGroup(const Team& team) : team_(team) {}
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup() { wait_all(); }

  /// Costs a small reply, unlike the team's. If the handler throws, the job ends.
  template <detail::Callable F, class... Args>
  void post(Pe pe, F&& f, Args&&... args) {
    const Pe target = team_.world_pe(pe);
    detail::with_message<detail::Sent::tracked_post>(
        [&](const detail::Handler& handler, const auto&... values) {
          count([&] {
            detail::send(team_state_of(team_), target, handler, unfinished_.token(), values...);
          });
        },
        std::forward<F>(f), std::forward<Args>(args)...);
  }

  template <detail::Callable F, class... Args>
  void post_all(F&& f, Args&&... args) {
    detail::with_message<detail::Sent::tracked_post>(
        [&](const detail::Handler& handler, const auto&... values) {
          detail::send_to_all(
              team_state_of(team_), handler, [this](auto send_one) { this->count(send_one); },
              unfinished_.token(), values...);
        },
        std::forward<F>(f), std::forward<Args>(args)...);
  }

  template <detail::Callable F, class... Args>
  auto exec_am_pe(Pe pe, F&& f, Args&&... args) {
    return track(team_.exec_am_pe(pe, std::forward<F>(f), std::forward<Args>(args)...));
  }

  template <detail::Callable F, class... Args>
  auto exec_am_all(F&& f, Args&&... args) {
    return track(team_.exec_am_all(std::forward<F>(f), std::forward<Args>(args)...));
  }

  template <detail::Spawnable F>
  auto spawn(F&& f) {
    return track(detail::world_of(team_state_of(team_)).spawn(std::forward<F>(f)));
  }

  /// Returns when all that was started through this group has finished, and its futures are ready.
  /// What that work started in other ways is not waited for.
  void wait_all(detail::Where where = detail::Where::current()) {
    const detail::WaitSite site("TaskGroup::wait_all", where);
    unfinished_.throttle.wait();
  }

 private:
  struct Unfinished final : detail::ReplySink {
    Unfinished() : ReplySink(Kind::unlisted) {}
    void on_reply(detail::Reader& /*in*/, Pe /*rank*/) override { throttle.remove(); }
    void on_error(std::exception_ptr error) noexcept override {
      detail::fail_one_way(detail::current_world().my_rank, error);
    }

    detail::Throttle throttle;
  };

  struct Counted : detail::InPlace {
    void end() const noexcept { throttle->remove(); }

    detail::Throttle* throttle;
  };

  /// Counts the message that `send` sends.
  template <class Send>
  void count(Send send) {
    unfinished_.throttle.add();
    try {
      send();
    } catch (...) {
      unfinished_.throttle.remove();
      throw;
    }
  }

  template <class T>
  Future<T> track(Future<T> future) {
    unfinished_.throttle.add();
    return detail::chain(
        std::move(future), Counted{{}, &unfinished_.throttle},
        [](auto&&... result) { return (std::forward<decltype(result)>(result), ...); });
  }

  Team team_;
  Unfinished unfinished_;
};

}  // namespace lamellar
