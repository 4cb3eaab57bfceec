#include <atomic>

#include <lamellar/detail/executor/task_host.hpp>
#include <lamellar/error.hpp>

#include "executor/executor.hpp"

namespace lamellar::detail {
namespace {

std::atomic<TaskHost*> process_task_host{nullptr};

}  // namespace

void TaskHost::set_for_process(TaskHost* host) noexcept { process_task_host = host; }

TaskHost& TaskHost::current() {
  const Worker* const worker = Worker::current();
  TaskHost* const host =
      worker != nullptr ? worker->executor().task_host() : process_task_host.load();
  if (host == nullptr) throw Error("this call needs a World, and the process has none");
  return *host;
}

}  // namespace lamellar::detail
