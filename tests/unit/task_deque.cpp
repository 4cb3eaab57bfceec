#include "executor/task_deque.hpp"

#include <algorithm>
#include <thread>

#include <doctest/doctest.h>

using namespace lamellar::detail;

namespace {

struct Counted final : Task {
  void run() noexcept override { ++runs; }
  std::atomic<int> runs{0};
};

}  // namespace

TEST_CASE("each task is taken once, by its owner or by one thief") {
  std::vector<Counted> tasks(300'000);
  TaskDeque deque;
  {
    const auto steal = [&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (Task* task = deque.steal()) task->run();
      }
    };
    const std::jthread first(steal);
    const std::jthread second(steal);
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      deque.push(tasks[i]);
      // Stretches in which the deque grows, and stretches in which its last task is fought over.
      if (i / 5000 % 2 == 0) continue;
      while (Task* task = deque.pop()) task->run();
    }
  }
  CHECK(std::ranges::count(tasks, 1, [](const Counted& task) { return task.runs.load(); }) ==
        tasks.size());
}
