#include "lib/runtime/system_report.hpp"

#include <lamellar/version.hpp>

#include "backends/cards.hpp"
#include "backends/plugins.hpp"
#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/launcher.hpp"
#include "lib/memory/numa.hpp"
#include "lib/runtime/runtime.hpp"
#include "lib/support/features.hpp"
#include "lib/support/setting_values.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

/// The text of the Error that `action` throws, if it does.
std::string error_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

/// Gives the variables that are valid.
Environment report_settings(Report& report) {
  Environment environment = read_environment();
  report.warnings = unknown_name_warnings(environment);
  for (const Setting& setting : settings_table()) {
    const std::string name(setting.name);
    Report::Value row{
        "LAMELLAR_" + name, std::string(trimmed(environment[name], white_space)), false, {}};
    row.from_environment = !row.value.empty();
    row.error = error_of([&] {
      const Config alone = parse_config({{name, row.value}});
      row.value = setting.field.format(alone);
    });
    if (!row.error.empty()) environment.erase(name);
    // It is the secret of a job's store, and reports get pasted in public.
    if (name == "JOB_ID" && row.from_environment) row.value = "(hidden)";
    report.settings.push_back(row);
  }
  return environment;
}

}  // namespace

Report make_report() {
  Report report;
  const Config config = parse_config(report_settings(report));
  report.launcher_error = error_of([&] { report.launcher = describe(detect_launcher(config)); });

  for (const Launcher launcher :
       {Launcher::one_host, Launcher::store, Launcher::pmix, Launcher::pmi2}) {
    if ((launcher == Launcher::pmix && !features::pmix) ||
        (launcher == Launcher::pmi2 && !features::pmi2))
      continue;
    report.bootstraps.emplace_back(describe(launcher));
  }
  for (const std::string& name : available_backends()) {
    Report::Backend backend{name, {}, {}};
    if (name != "local" && name != "shmem") {
      backend.error = error_of([&] { backend.devices = find_devices(plugin_directory(), name); });
    }
    report.backends.push_back(backend);
  }
  return report;
}

PeReport report_pe(const World& world) {
  const Placement& own = runtime_of(world).placement();
  const std::vector<std::uint16_t> cpus = allowed_cpus();
  const std::optional<unsigned> node = numa_node_of(cpus);
  const bool spans_nodes = !node && numa_node_of(std::span(cpus).first(1));
  PeReport report{host_name(), own.host, own.cpus, own.is_oversubscribed, node, spans_nodes, {}};
  for (const Card& card : find_cards()) report.cards.push_back(card.name);
  return report;
}

Path path_to(const World& world, Pe pe) {
  return team_state_of(world).attribute<Rma>().path_to(pe);
}

}  // namespace lamellar::detail
