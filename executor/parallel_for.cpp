#include "executor/parallel_for.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include <lamellar/detail/support/no_suspend_scope.hpp>

#include "executor/executor.hpp"

namespace lamellar::detail {
namespace {

/// Every schedule is the same loop: the range is cut into parts, and each participant takes
/// pieces from its own part and then from the others. One SharedLoop is queued once for each
/// helper.
class SharedLoop final : public Task {
 public:
  SharedLoop(std::uint64_t count, std::size_t participants, ScheduleSpec schedule,
             FunctionRef<void(std::uint64_t, std::uint64_t)> body, const Worker* spared)
      : schedule_(schedule),
        spared_(spared),
        body_(body),
        participants_(participants),
        parts_(has_own_parts(schedule) ? participants : 1),
        running_(participants) {
    const std::uint64_t share = count / parts_.size();
    const std::uint64_t longer = count % parts_.size();
    for (std::uint64_t i = 0, begin = 0; i < parts_.size(); begin = parts_[i++].end) {
      parts_[i].next = begin;
      parts_[i].end = begin + share + (i < longer ? 1 : 0);
    }
  }

  void run() noexcept override {
    const std::size_t first = joined_++;
    const bool helps = spared_ == nullptr || Worker::current() != spared_;
    try {
      for (std::size_t i = 0; helps && i < parts_.size(); ++i)
        drain(parts_[(first + i) % parts_.size()]);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    if (--running_ == 0) done_.set();
  }

  void finish() {
    done_.wait();
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Part {
    std::atomic<std::uint64_t> next{0};
    std::uint64_t end = 0;
  };

  static bool has_own_parts(ScheduleSpec schedule) {
    return schedule.kind == ScheduleSpec::Kind::fixed ||
           schedule.kind == ScheduleSpec::Kind::work_stealing;
  }

  [[nodiscard]] std::uint64_t piece_size(std::uint64_t left) const {
    constexpr std::uint64_t stealing_fraction = 16;
    switch (schedule_.kind) {
      case ScheduleSpec::Kind::fixed:
        return left;
      case ScheduleSpec::Kind::chunk:
        return std::min<std::uint64_t>(left, schedule_.chunk_size);
      case ScheduleSpec::Kind::guided:
        return std::max<std::uint64_t>(left / (2 * participants_), 1);
      case ScheduleSpec::Kind::work_stealing:
        break;
    }
    return std::max<std::uint64_t>(left / stealing_fraction, 1);
  }

  // Claims and the look at `failed_` can be relaxed, as they carry no data. `running_` and `done_`
  // publish the results and the error.
  void drain(Part& part) {
    std::uint64_t begin = part.next.load(std::memory_order_relaxed);
    while (begin < part.end && !failed_.load(std::memory_order_relaxed)) {
      const std::uint64_t end = begin + piece_size(part.end - begin);
      if (!part.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      float_mode.restore();
      body_(begin, end);
      begin = part.next.load(std::memory_order_relaxed);
    }
  }

  const ScheduleSpec schedule_;
  const Worker* const spared_;  // takes no piece
  const FunctionRef<void(std::uint64_t, std::uint64_t)> body_;
  const std::size_t participants_;
  std::vector<Part> parts_;
  std::atomic<std::size_t> joined_{0};
  std::atomic<std::size_t> running_;
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  Event done_;
};

}  // namespace

void parallel_for(Executor& executor, std::uint64_t count, Schedule schedule,
                  FunctionRef<void(std::uint64_t, std::uint64_t)> body, MainHelps main_helps) {
  const std::size_t participants = std::min<std::uint64_t>(count, executor.options().workers);
  const FloatModeScope keeps_callers;
  if (participants <= 1) {
    body(0, count);
    return;
  }
  NoSuspendScope::check_wait();  // now, as the helpers could not be called back
  const Worker* const main = &executor.worker(0);
  SharedLoop loop(count, participants, spec_of(schedule), body,
                  main_helps == MainHelps::no && Worker::current() != main ? main : nullptr);
  // The caller may hold the lock that the crowd on its thread waits for.
  const bool urgent =
      Worker::current() != nullptr && Worker::current()->has_many_contending_tasks();
  for (std::size_t helper = 1; helper < participants; ++helper)
    urgent ? executor.spawn_urgent(loop) : executor.spawn(loop);
  loop.run();
  loop.finish();
}

}  // namespace lamellar::detail
