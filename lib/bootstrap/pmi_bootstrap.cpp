#include "lib/bootstrap/pmi_bootstrap.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <future>
#include <optional>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

/// Runs a blocking call on another thread, which is left to it if the timeout passes.
template <class Call>
auto call_within(Seconds timeout, Call call) -> std::optional<decltype(call())> {
  std::packaged_task<decltype(call())()> task(std::move(call));
  auto result = task.get_future();
  std::thread thread([own = std::move(task)]() mutable {
    // libpmi2 writes to a socket that an earlier program in the task may have shut down.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    own();
  });
  if (result.wait_until(deadline_after(timeout)) == std::future_status::timeout) {
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return result.get();
}

/// A launcher that is told to abort drops what it has yet to read of this PE's last words.
void await_error_output() {
  const Deadline deadline = deadline_after(1s);
  for (int unread = 0;
       ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0 && Clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
  }
}

struct Session final : FailureObserver {
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    // A call that is still blocked holds the connection, and a forked child must not close it.
    if (blocked || getpid() != owner) pmi.release();  // NOLINT(bugprone-unused-return-value)
  }

  // Under `srun --mpi=pmi2` nothing else would end the tasks that wait for this one.
  void on_failure(int status, int /*peers_status*/) noexcept override {
    await_error_output();
    // PMI2_Abort calls exit, which would run the program's destructors beside its live threads.
    static int own_status = 0;
    own_status = status;
    std::atexit([] { exit_now(own_status); });
    pmi->abort(status);
  }

  std::unique_ptr<Pmi> pmi;
  const pid_t owner = getpid();
  unsigned rounds = 0;
  bool blocked = false;
};

class PmiBootstrap final : public Bootstrap {
 public:
  PmiBootstrap(Session& session, Seconds timeout)
      : Bootstrap(session.pmi->rank, session.pmi->size), session_(session), timeout_(timeout) {}

  std::vector<std::string> exchange(const Request& request) override {
    const auto key = [round = session_.rounds++](std::size_t index) {
      return fmt::format("lamellar-{}-{}", round, index);
    };
    // Shared, as a call that has timed out is left running.
    const auto own = std::make_shared<const Request>(request);
    Pmi& pmi = *session_.pmi;
    std::vector<std::string> values = in_time([&pmi, key, own] {
      // Each gets one more byte, as PMIx does not promise to keep an empty value.
      for (std::size_t index = 0; index < own->values.size(); ++index)
        pmi.put(key(index), own->values[index] + '.');
      pmi.fence();
      return std::vector<std::string>();
    });
    // Each read may be a request to the launcher, so a large job gets the timeout afresh.
    constexpr std::size_t reads_per_timeout = 64;
    while (values.size() < request.wanted.size()) {
      const auto read_some = [&pmi, key, own, first = values.size()] {
        std::vector<std::string> some;
        for (std::size_t i = first; i < std::min(first + reads_per_timeout, own->wanted.size());
             ++i) {
          const auto [pe, index] = own->wanted[i];
          some.push_back(pe == pmi.rank ? own->values.at(index) + '.' : pmi.get(pe, key(index)));
          some.back().pop_back();
        }
        return some;
      };
      std::ranges::move(in_time(read_some), std::back_inserter(values));
    }
    return values;
  }

 private:
  std::vector<std::string> in_time(std::function<std::vector<std::string>()> call) {
    // PE 0 gives up first, so that the job ends with one message.
    if (auto result = call_within(timeout_ + (my_pe() == 0 ? 0s : 2s), std::move(call)))
      return std::move(*result);
    session_.blocked = true;
    throw Error(
        fmt::format("some of the {} PEs did not arrive within {} s (LAMELLAR_STARTUP_TIMEOUT); the "
                    "launcher does not say which, "
                    "so check that every task runs the program and makes a World",
                    num_pes(), timeout_.count()));
  }

  Session& session_;
  const Seconds timeout_;
};

Session& pmi_session() {
  static Session session;
  return session;
}

}  // namespace

void leave_pmi() {
  Session& session = pmi_session();
  replace_failure_observer(&session, nullptr);
  if (!session.blocked) session.pmi.reset();
}

std::unique_ptr<Bootstrap> join_by_pmi(std::unique_ptr<Pmi> (*open)(), Seconds timeout) {
  Session& session = pmi_session();
  if (!session.pmi && !session.blocked) {
    auto opened = call_within(timeout, open);
    session.blocked = !opened;
    if (opened) session.pmi = std::move(*opened);
  }
  if (session.blocked) {
    throw Error(fmt::format("the launcher has not answered within {} s (LAMELLAR_STARTUP_TIMEOUT)",
                            timeout.count()));
  }
  set_log_pe(session.pmi->rank);
  set_failure_observer(&session);
  return std::make_unique<PmiBootstrap>(session, timeout);
}

}  // namespace lamellar::detail
