#include "lib/diagnostics/stall_report.hpp"

#include <array>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/link/pending_ops.hpp"
#include "lib/support/spin_lock.hpp"

namespace lamellar::detail {
namespace {

std::string describe_stall(const Stall& stall) {
  const std::string who = stall.who == WhoWaits::main          ? "main has"
                          : stall.who == WhoWaits::user_thread ? "a thread has"
                          : stall.count == 1
                              ? "a task or handler has"
                              : fmt::format("{} tasks or handlers have", stall.count);
  const std::string place =
      stall.where.line() == 0
          ? ""
          : fmt::format(" at {}:{}", stall.where.file_name(), stall.where.line());
  return fmt::format("{} waited {:.1f} s in {}{}", who, stall.longest.count(), stall.call, place);
}

/// Empty if there are none.
std::string describe_pending_ops() {
  constexpr std::array names{"",           "request",          "lock request",
                             "put or get", "atomic operation", "incoming batch"};
  const auto counts = count_pending_ops();
  std::vector<std::string> parts;
  for (std::size_t kind = 1; kind < names.size(); ++kind) {
    if (counts.at(kind) != 0)
      parts.push_back(fmt::format("{} x {}", counts.at(kind), names.at(kind)));
  }
  return parts.empty() ? "" : fmt::format("; pending here: {}", fmt::join(parts, ", "));
}

}  // namespace

StallReport::StallReport(Seconds timeout, const Liveness& liveness, StragglerProbe& probe,
                         const Messenger& messenger)
    : liveness_(liveness), straggler_probe_(probe), messenger_(messenger) {
  set_stall_observer(this, timeout);
  report_spin_waits_after(timeout);
}

StallReport::~StallReport() {
  set_stall_observer(nullptr, {});
  report_spin_waits_after({});
}

void StallReport::on_stalls(std::span<const Stall> stalls) {
  std::vector<std::string> parts;
  const auto add = [&](std::span<const Pe> pes, std::string_view what) {
    if (!pes.empty()) {
      parts.push_back(
          fmt::format("{} {} {}", name_pes(pes), pes.size() == 1 ? "has" : "have", what));
    }
  };
  for (const Stall& stall : stalls) parts.push_back(describe_stall(stall));
  for (const StragglerProbe::Absence& absence : straggler_probe_.call()) {
    add(absence.pes, fmt::format("not arrived at {}{}", name_of(absence.call),
                                 absence.on_world ? "" : " on a team"));
  }
  add(messenger_.pes_that_owe_answers(), "not answered");
  add(liveness_.silent_for({}), "fallen silent");
  log(LogLevel::warn, fmt::format("{} (LAMELLAR_DEADLOCK_WARNING_TIMEOUT){}",
                                  fmt::join(parts, "; "), describe_pending_ops()));
}

}  // namespace lamellar::detail
