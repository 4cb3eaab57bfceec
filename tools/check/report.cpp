#include <algorithm>
#include <cstdio>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <lamellar/version.hpp>

#include "tools/check/findings.hpp"

namespace lamellar::check {
namespace {

using Json = nlohmann::ordered_json;

/// Such as "PEs 0-3, 8".
std::string name_runs(const std::vector<Pe>& pes) {
  constexpr std::size_t most_runs = 8;
  std::vector<std::string> runs;
  for (auto first = pes.begin(); first != pes.end() && runs.size() <= most_runs;) {
    auto last = std::adjacent_find(first, pes.end(), [](Pe a, Pe b) { return b != a + 1; });
    if (last == pes.end()) --last;
    runs.push_back(runs.size() == most_runs ? "..."
                   : first == last          ? std::to_string(*first)
                                            : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return fmt::format("PE{} {}", pes.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

/// Each different text that `describe` gives, after the PEs that it gave it for.
std::vector<std::string> by_text(
    const Findings& findings,
    detail::FunctionRef<std::vector<std::string>(const PeFindings&)> describe) {
  std::map<std::string, std::vector<Pe>> groups;
  for (Pe pe = 0; pe < findings.pes.size(); ++pe) {
    for (const std::string& text : describe(findings.pes[pe])) groups[text].push_back(pe);
  }
  std::vector<std::string> lines;
  for (const auto& [text, pes] : groups) lines.push_back(name_runs(pes) + ": " + text);
  return lines;
}

Json or_null(const auto& value) { return value ? Json(*value) : Json(); }

}  // namespace

std::vector<std::string> warnings_about(const Findings& findings) {
  const std::uint64_t pins = 2 * findings.config.buffer_budget;
  // Five for each PE of the host, and two for each that TCP reaches.
  const std::uint64_t files = 256 + 5 * findings.pes.size() / findings.hosts;
  return by_text(findings, [&](const PeFindings& pe) {
    std::vector<std::string> warnings;
    const bool has_card = !pe.place.cards.empty();
    if (has_card && runs_on_sockets(pe.path)) {
      warnings.push_back(fmt::format(
          "the network runs on sockets although {} is up; see LAMELLAR_BACKEND, UCX_TLS and "
          "LAMELLAR_ROFI_PROVIDER",
          pe.place.cards.front()));
    }
    if (has_card && pe.locked_memory_limit.value_or(pins) < pins) {
      warnings.push_back(fmt::format(
          "`ulimit -l` is {} KiB, and a card pins its buffers and every array that it reaches; "
          "make it unlimited",
          pe.locked_memory_limit.value_or(0) >> 10));
    }
    const std::uint64_t needed = files + (runs_on_sockets(pe.path) ? 2 * findings.pes.size() : 0);
    if (pe.open_files_limit.value_or(needed) < needed) {
      warnings.push_back(fmt::format("`ulimit -Hn` is {}, and a job of this size may need {}",
                                     pe.open_files_limit.value_or(0), needed));
    }
    if (pe.place.is_oversubscribed) {
      warnings.emplace_back(
          "there are more workers than CPUs; lower LAMELLAR_THREADS, or give each PE more CPUs "
          "(srun -c)");
    }
    if (pe.place.spans_numa_nodes) {
      warnings.emplace_back(
          "the CPUs are on several NUMA domains; run a PE on each (srun --cpu-bind=ldoms)");
    }
    return warnings;
  });
}

void print_text(const Findings& findings) {
  const auto plural = [](std::size_t count) { return count == 1 ? "" : "s"; };
  fmt::print("lamellar {}: {} PE{} on {} host{}, back end {}, routing {}\n\nTransports\n",
             version(), findings.pes.size(), plural(findings.pes.size()), findings.hosts,
             plural(findings.hosts), findings.config.backend, findings.config.routing);
  for (const std::string& line : by_text(findings, [&](const PeFindings& pe) {
         return std::vector{fmt::format("{}; {} worker{} on {} CPU{}", describe(pe.path),
                                        pe.threads, plural(pe.threads), pe.place.cpus,
                                        plural(pe.place.cpus))};
       }))
    fmt::print("  {}\n", line);
  fmt::print("  Atomics::network is {}\n\nChecks\n",
             findings.has_network_atomics ? "the card's" : "left to the CPUs");
  for (const auto& [name, failure] : findings.outcomes)
    fmt::print("  {:<17}{}\n", name, failure.empty() ? "ok" : "FAILED: " + failure);
  if (!findings.speeds.empty()) {
    fmt::print("\n{:<27}{:>12}{:>14}{:>14}\n", "Speed from PE 0", "round trip", "put, 1 MiB",
               "get, 1 MiB");
  }
  for (const Speed& speed : findings.speeds) {
    fmt::print("  {:<25}{:>9.2f} us{:>9.3g} GB/s{:>9.3g} GB/s\n",
               fmt::format("{}, PE {}", speed.name, speed.pe), speed.round_trip_us,
               speed.put_gb_per_s, speed.get_gb_per_s);
  }
  const std::vector<std::string> warnings = warnings_about(findings);
  if (!warnings.empty()) fmt::print("\nWarnings\n  {}\n", fmt::join(warnings, "\n  "));
}

void print_json(const Findings& findings) {
  Json json{{"version", version()},
            {"backend", findings.config.backend},
            {"routing", findings.config.routing},
            {"hosts", findings.hosts},
            {"network_atomics", findings.has_network_atomics},
            {"pes", Json::array()},
            {"checks", Json::object()},
            {"speed", Json::object()},
            {"warnings", warnings_about(findings)}};
  for (const PeFindings& pe : findings.pes) {
    json["pes"].push_back({{"host", pe.place.host},
                           {"library", pe.path.library},
                           {"transport", pe.path.transport},
                           {"device", pe.path.device},
                           {"cards", pe.place.cards},
                           {"threads", pe.threads},
                           {"cpus", pe.place.cpus},
                           {"numa_node", or_null(pe.place.numa_node)},
                           {"locked_memory_limit", or_null(pe.locked_memory_limit)},
                           {"open_files_limit", or_null(pe.open_files_limit)}});
  }
  for (const auto& [name, failure] : findings.outcomes) {
    json["checks"][name] = {{"passed", failure.empty()},
                            {"error", failure.empty() ? Json() : Json(failure)}};
  }
  for (const Speed& speed : findings.speeds) {
    json["speed"][speed.name] = {{"pe", speed.pe},
                                 {"round_trip_us", speed.round_trip_us},
                                 {"put_gb_per_s", speed.put_gb_per_s},
                                 {"get_gb_per_s", speed.get_gb_per_s}};
  }
  std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace lamellar::check
