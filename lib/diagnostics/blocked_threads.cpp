#include "lib/diagnostics/blocked_threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// How often the thread has gone to sleep, if it sleeps now. While that stays the same, it has not
/// been woken.
std::optional<std::uint64_t> number_of_present_sleep(pid_t thread) {
  std::ifstream status(fmt::format("/proc/self/task/{}/status", thread));
  std::string state;
  std::uint64_t sleeps = 0;
  for (std::string word; status >> word;) {
    if (word == "State:") status >> state;
    if (word == "voluntary_ctxt_switches:") status >> sleeps;
  }
  return state == "S" || state == "D" ? std::optional(sleeps) : std::nullopt;
}

std::string describe_block(const Worker& worker, const std::string& thread, Seconds age) {
  if (worker.fiber() == nullptr) {
    return fmt::format(
        "thread {} has been blocked for {:.1f} s outside the runtime, and tasks or handlers that "
        "can only go on there are ready",
        thread, age.count());
  }
  const char* const handler = worker.handler_name();
  return fmt::format(
      "{} has blocked thread {} for {:.1f} s outside the runtime, as a std::mutex does that is "
      "held across a runtime call",
      handler != nullptr ? fmt::format("the handler {}", handler) : "a task", thread, age.count());
}

}  // namespace

BlockedThreadWatch::BlockedThreadWatch(const Executor& executor, Seconds timeout)
    : thread_([this, &executor, timeout] { or_fail([&] { watch(executor, timeout); }); }) {}

BlockedThreadWatch::~BlockedThreadWatch() {
  stop_.ring();
  thread_.join();
}

void BlockedThreadWatch::watch(const Executor& executor, Seconds timeout) const {
  struct Block {
    std::optional<std::uint64_t> sleep;
    Seconds age{};
    Seconds reported_age{};
  };
  pthread_setname_np(pthread_self(), "lam-stalls");
  const Seconds interval = std::max(timeout / 8, Seconds(1e-3));
  std::vector<Block> blocks(executor.num_threads());
  for (pollfd ring{stop_.fd(), POLLIN, 0}; !poll_until({&ring, 1}, deadline_after(interval));) {
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      const Worker& worker = executor.worker(index);
      const bool is_needed = worker.fiber() != nullptr || worker.has_woken_tasks();
      const auto sleep = is_needed ? number_of_present_sleep(worker.thread_id()) : std::nullopt;
      Block& block = blocks[index];
      if (!sleep || sleep != block.sleep) {
        block = {sleep};
        continue;
      }
      block.age += interval;
      if (block.age < std::max(timeout, 2 * block.reported_age)) continue;
      block.reported_age = block.age;
      log(LogLevel::warn,
          describe_block(worker, index == 0 ? "main" : executor.thread_name(index), block.age) +
              " (LAMELLAR_DEADLOCK_WARNING_TIMEOUT)");
    }
  }
}

}  // namespace lamellar::detail
