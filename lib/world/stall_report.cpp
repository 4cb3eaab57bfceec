#include "lib/world/stall_report.hpp"

#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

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

}  // namespace

StallReport::StallReport(Seconds timeout, const Liveness& liveness, RollCall& roll_call,
                         const Messenger& messenger)
    : liveness_(liveness), roll_call_(roll_call), messenger_(messenger) {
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
  for (const RollCall::Absence& absence : roll_call_.call()) {
    add(absence.pes, fmt::format("not arrived at {}{}", name_of(absence.call),
                                 absence.on_world ? "" : " on a team"));
  }
  add(messenger_.pes_that_owe_answers(), "not answered");
  add(liveness_.silent_for({}), "fallen silent");
  log(LogLevel::warn,
      fmt::format("{} (LAMELLAR_DEADLOCK_WARNING_TIMEOUT)", fmt::join(parts, "; ")));
}

}  // namespace lamellar::detail
