#include <unistd.h>

#include <atomic>
#include <fstream>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

#include "tests/harness/spmd.hpp"

using namespace lamellar;
using namespace std::chrono_literals;

namespace {

/// Whether a thread of this process waits in the kernel.
bool is_asleep(pid_t thread) {
  std::string status;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), status);
  return status.find(") S ") != std::string::npos;
}

}  // namespace

TEST_SUITE_BEGIN("locks");

TEST_CASE("a Mutex excludes tasks and threads across waits") {
  Mutex mutex;
  int count = 0;
  const auto increment = [&] {
    const std::lock_guard lock(mutex);
    count = world().exec_am_pe(next_pe(), [](int x) { return x + 1; }, count).get();
  };
  for (int i = 0; i < 200; ++i) world().spawn(increment).detach();
  Event thread_done;
  const std::jthread thread([&] {
    for (int i = 0; i < 20; ++i) increment();
    thread_done.set();
  });
  thread_done.wait();
  world().wait_all();
  CHECK(count == 220);
  CHECK_FAILS(Error, "not locked", mutex.unlock());
}

TEST_CASE("readers share a SharedMutex, and a stream of them does not starve a writer") {
  SharedMutex mutex;
  mutex.lock_shared();
  CHECK_FALSE(mutex.try_lock());
  world().spawn([&] { const std::shared_lock also(mutex); }).get();
  mutex.unlock_shared();

  std::atomic<int> readers{0};
  bool written = false;
  for (int i = 0; i < 4; ++i) {
    world()
        .spawn([&] {
          for (bool seen = false; !seen;) {
            const std::shared_lock lock(mutex);
            ++readers;
            seen = written;
            yield();
            --readers;
          }
        })
        .detach();
  }
  while (readers == 0) yield();
  {
    const std::lock_guard lock(mutex);
    CHECK(readers == 0);
    written = true;
  }
  world().wait_all();
}

TEST_CASE("a ConditionVariable passes turns, and times out") {
  Mutex mutex;
  ConditionVariable changed;
  std::vector<std::size_t> order;
  for (std::size_t turn = 20; turn-- > 0;) {
    world()
        .spawn([&, turn] {
          std::unique_lock lock(mutex);
          changed.wait(lock, [&] { return order.size() == turn; });
          order.push_back(turn);
          changed.notify_all();
        })
        .detach();
  }
  world().wait_all();
  CHECK(order.size() == 20);
  std::unique_lock lock(mutex);
  CHECK_FALSE(changed.wait_for(lock, 1ms, [] { return false; }));
  CHECK(lock.owns_lock());
}

TEST_CASE("an Event that is set just as waits time out loses no waiter") {
  for (int round = 0; round < 100; ++round) {
    Event event;
    std::atomic<int> passed{0};
    for (int i = 0; i < 4; ++i) {
      world()
          .spawn([&] {
            while (!event.wait_for(20us)) {
            }
            ++passed;
          })
          .detach();
    }
    sleep_for(std::chrono::microseconds(round));
    event.set();
    world().wait_all();
    CHECK(passed == 4);
  }
}

TEST_CASE("a free lock reaches a waiter even if the first one's thread is away") {
  Mutex mutex;
  mutex.lock();
  std::atomic<pid_t> asker{0};
  const auto pass_through = [&] {
    asker = gettid();
    const std::lock_guard lock(mutex);
  };
  Future<void> task = world().spawn(pass_through);
  // Where the task has this thread, which is the case of interest, it is queued once this runs
  // again.
  while (asker == 0) yield();
  asker = 0;
  std::thread thread(pass_through);
  while (asker == 0 || !is_asleep(asker)) yield();
  mutex.unlock();
  thread.join();
  task.get();
  CHECK(mutex.try_lock());
}

TEST_SUITE_END();
