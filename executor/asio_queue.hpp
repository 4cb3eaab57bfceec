#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include <lamellar/detail/executor/task.hpp>

namespace lamellar::detail {

/// Tasks that wait in a Boost.Asio `io_context`: one queue for all threads, oldest first.
class AsioQueue {
 public:
  AsioQueue();
  AsioQueue(const AsioQueue&) = delete;
  AsioQueue& operator=(const AsioQueue&) = delete;
  ~AsioQueue();

  /// `waiting` counts the task until it is taken.
  void push(Task& task, std::atomic<std::size_t>& waiting);

  /// Null when there is none.
  Task* take() noexcept;

  [[nodiscard]] bool empty() const noexcept { return size_.load() == 0; }

 private:
  struct Context;

  std::unique_ptr<Context> context_;
  std::atomic<std::size_t> size_{0};
};

}  // namespace lamellar::detail
