// lamellar-run: starts the PEs of a job on this host, and again if one is lost.
#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <lamellar/config.hpp>
#include <lamellar/error.hpp>
#include <lamellar/version.hpp>

#include "tools/run/job.hpp"
#include "tools/run/own_lines.hpp"

namespace {

using namespace lamellar;

constexpr int usage_status = 2;

/// Each PE maps the memory of every other, so one host cannot hold many more.
constexpr std::size_t most_pes = 4096;
constexpr std::size_t most_restarts = 1'000'000'000;

struct Options {
  std::size_t pes = 1;
  std::string threads;
  std::string backend;
  std::string bind = "cores";
  std::size_t max_restarts = 0;
  bool joins = false;
};

/// Lamellar's launcher takes `-N=2`, which CLI11 would read as the value "=2".
const CLI::Validator after_equals(
    [](std::string& value) {
      if (value.starts_with('=')) value.erase(0, 1);
      return std::string();
    },
    "");

void add_options(CLI::App& app, Options& options) {
  app.add_option("-n,-N,--pes", options.pes, "How many PEs to start")
      ->transform(after_equals)
      ->check(CLI::Range(std::size_t{1}, most_pes).description(""))
      ->type_name("PES")
      ->capture_default_str();
  app.add_option("-t,-T,--threads,--threads-per-pe", options.threads,
                 "Workers in each PE; by default its share of the CPUs")
      ->transform(after_equals)
      ->type_name("THREADS");
  app.add_option("--backend,--lamellae", options.backend, "Sets LAMELLAR_BACKEND")
      ->type_name("NAME");
  app.add_option("--bind", options.bind, "Give each PE cores of its own, if there are enough")
      ->transform(CLI::IsMember({"cores", "none"}, CLI::ignore_case))
      ->capture_default_str();
  app.add_option(
         "--max-restarts", options.max_restarts,
         "Start the job again, up to this often, when a PE is killed, crashes or falls silent")
      ->check(CLI::Range(std::size_t{0}, most_restarts).description(""))
      ->type_name("N")
      ->capture_default_str();
  app.add_flag("--join", options.joins,
               "Make one job with the launchers on other hosts, which meet as PEs would");
  app.set_version_flag("--version", "lamellar-run " + version());
  app.footer("The program and its arguments follow the options.");
  app.prefix_command();
}

void export_setting(const char* name, const std::string& value) {
  if (!value.empty()) setenv(name, value.c_str(), 1);
}

/// What stays the same from one attempt to the next.
struct Launch {
  [[nodiscard]] run::Report run_attempt(run::Launchers& launchers, run::Signals& signals,
                                        detail::Keeper& keeper) const {
    const run::Plan& plan = launchers.plan();
    export_setting("LAMELLAR_NUM_PES", std::to_string(launchers.num_pes()));
    export_setting("LAMELLAR_JOB_ID", plan.job_id);
    unsetenv("LAMELLAR_KVS_ADDRESS");
    export_setting("LAMELLAR_KVS_ADDRESS", plan.store);

    detail::Attempt attempt{.job = plan.job,
                            .launcher = launchers.own_rank(),
                            .restarts = plan.restarts,
                            .max_restarts = options.max_restarts,
                            .is_supervised = options.joins || options.max_restarts != 0,
                            .job_id = plan.job_id};
    run::PeService service(attempt, keeper);
    run::Job job(signals, launchers, service, attempt, silence);
    for (Pe pe = launchers.first_pe(); const run::CpuList& cpus : placement) {
      attempt.is_recovery = std::ranges::count(plan.replaced, pe++) != 0;
      export_setting(detail::Attempt::variable, attempt.to_text());
      if (!job.start_pe(command, cpus)) break;
    }
    return job.supervise();
  }

  const Options& options;
  const std::vector<std::string>& command;
  std::vector<run::CpuList> placement;
  detail::Seconds silence;
};

int launch(const Options& options, const std::vector<std::string>& command) {
  // The place that these give is the launcher's own among those that join, or else no concern of
  // its.
  unsetenv(detail::Attempt::variable);
  if (!options.joins) {
    for (const char* name : {"LAMELLAR_NUM_PES", "LAMELLAR_KVS_ADDRESS"}) unsetenv(name);
  }
  export_setting("LAMELLAR_THREADS", options.threads);
  export_setting("LAMELLAR_BACKEND", options.backend);
  // A bad setting is reported here once, not by every PE.
  const Config config = Config::from_env();
  const std::size_t threads = config.threads;

  std::vector<run::CpuList> placement;
  if (options.bind == "cores") {
    placement = run::place_pes(options.pes, threads != 0 ? std::optional(threads) : std::nullopt);
  }
  placement.resize(options.pes);
  // The launcher holds two pipes and a socket or two for each PE, and each PE two descriptors for
  // each that it talks to.
  detail::raise_descriptor_limit();

  run::Launchers launchers(config, options.joins, options.pes, options.max_restarts);
  run::Signals signals;
  detail::Keeper keeper;
  const Launch job{options, command, std::move(placement),
                   detail::Seconds(config.heartbeat_timeout)};
  try {
    for (;;) {
      if (const std::optional<int> status = launchers.plan().final_status) {
        run::say_the_rest(signals);
        return *status;
      }
      launchers.conclude(job.run_attempt(launchers, signals, keeper), signals);
    }
  } catch (...) {
    run::say_the_rest(signals);
    throw;
  }
}

int report(const char* text, int status) {
  std::fprintf(stderr, "lamellar-run: %s\n", text);
  return status;
}

int parse_and_launch(int argc, char** argv) {
  CLI::App app("Starts a lamellar program as several PEs on this host.", "lamellar-run");
  Options options;
  add_options(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }
  std::vector<std::string> command = app.remaining();
  if (!command.empty() && command.front() == "--") command.erase(command.begin());
  if (command.empty()) return report("no program was given; see --help", usage_status);
  if (command.front().starts_with('-')) {
    return report(fmt::format("{} is not an option; see --help", command.front()).c_str(),
                  usage_status);
  }
  return launch(options, command);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    detail::fill_standard_descriptors();
    return parse_and_launch(argc, argv);
  } catch (const ConfigError& error) {
    return report(error.what(), usage_status);
  } catch (const std::exception& error) {
    return report(error.what(), 1);
  }
}
