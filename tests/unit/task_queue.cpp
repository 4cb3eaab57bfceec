#include "executor/task_queue.hpp"

#include <array>

#include <doctest/doctest.h>

using namespace lamellar::detail;

namespace {

struct Idle final : Task {
  void run() noexcept override {}
};

}  // namespace

TEST_CASE("a thread takes its own newest task, and steals another's oldest") {
  TaskQueue queue(2, TaskQueue::Kind::stealing);
  std::array<Idle, 3> tasks;
  for (Idle& task : tasks) queue.push(0, task);
  CHECK(queue.pop(1) == nullptr);
  CHECK(queue.pop(0) == &tasks.back());
  CHECK(queue.steal(1) == &tasks.front());
}

TEST_CASE("Asio gives any thread the oldest task") {
  TaskQueue queue(2, TaskQueue::Kind::asio);
  std::array<Idle, 3> tasks;
  for (Idle& task : tasks) queue.push(0, task);
  CHECK(queue.size(0) == 3);
  CHECK(queue.steal(1) == nullptr);
  for (std::size_t i = 0; i < tasks.size(); ++i) CHECK(queue.pop(i % 2) == &tasks[i]);
  CHECK(queue.empty());
  CHECK(queue.pop(0) == nullptr);
}
