#include "lib/bootstrap/pmi_bootstrap.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include <doctest/doctest.h>

#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

/// A launcher of 300 PEs, which takes 2.5 s to give all their values. It aborts as libpmi2 does.
class SlowPmi final : public Pmi {
 public:
  static std::unique_ptr<Pmi> open() { return std::make_unique<SlowPmi>(); }

  SlowPmi() { size = 300; }
  void put(const std::string& /*key*/, const std::string& /*bytes*/) override {}
  void fence() override {}
  std::string get(Pe pe, const std::string& /*key*/) override {
    if (pe % 64 == 1) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return std::to_string(pe) + '.';
  }
  void abort(int /*status*/) noexcept override { std::exit(1); }
};

/// A process joins its launcher once, so each case has a process of its own.
int exit_status_of(int (*program)() noexcept) {
  const pid_t child = fork();
  if (child == 0) _exit(program());
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

TEST_CASE("a launcher that keeps answering may take longer than the start-up timeout") {
  const auto check_values = []() noexcept {
    Bootstrap::Request request{{"0"}};
    for (Pe pe = 0; pe < 300; ++pe) request.wanted.push_back({pe, 0});
    const auto all =
        or_fail([&] { return join_by_pmi(SlowPmi::open, Seconds(2))->exchange(request); });
    for (Pe pe = 0; pe < 300; ++pe) {
      if (pe >= all.size() || all[pe] != std::to_string(pe)) return 2;
    }
    return 0;
  };
  CHECK(exit_status_of(check_values) == 0);
}

TEST_CASE("a launcher's abort keeps the failure's status, and runs no destructor") {
  const auto fail_with_7 = []() noexcept -> int {
    std::atexit([] { _exit(8); });
    or_fail([] { join_by_pmi(SlowPmi::open, Seconds(60)); });
    fail("the test's own failure", 7);
  };
  CHECK(exit_status_of(fail_with_7) == 7);
}

}  // namespace
}  // namespace lamellar::detail
