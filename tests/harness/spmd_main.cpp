#include <cstdio>

#include "tests/harness/spmd.hpp"

namespace {

const lamellar::World* the_world = nullptr;

/// Keeps the cases apart, and says which one a job that passes its deadline was in.
struct CaseFence final : doctest::IReporter {
  explicit CaseFence(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& test) override {
    if (me() == 0) std::printf("case: %s\n", test.m_name);
  }
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {
    world().quiesce();
    world().barrier();
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
};

REGISTER_LISTENER("case_fence", 1, CaseFence);

}  // namespace

const lamellar::World& world() { return *the_world; }

int main(int argc, char** argv) {
  doctest::Context cases(argc, argv);
  const lamellar::World world;
  the_world = &world;
  world.barrier();  // handlers use `the_world`
  return cases.run();
}
