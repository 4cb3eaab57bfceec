#include "lib/bootstrap/supervisor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/bytes.hpp"
#include "lib/support/log.hpp"
#include "lib/support/parent_pe.hpp"

namespace lamellar::detail {
namespace {

constexpr const char* launcher_is_gone =
    "the lamellar-run that started this process has ended its job";

PacketSocket call_launcher(const Attempt& attempt) {
  std::optional<PacketSocket> socket = PacketSocket::connect(attempt.socket_name());
  if (!socket) {
    throw Error(
        fmt::format("{}, or is in another network namespace; for a job apart from it, unset {}",
                    launcher_is_gone, Attempt::variable));
  }
  return std::move(*socket);
}

/// The launcher never writes to the lifeline, so its only event is its closing. False if that has
/// come already.
bool die_with(PacketSocket lifeline) {
  // Never destroyed: closing it is left to the launcher.
  static const PacketSocket* const kept = new PacketSocket(std::move(lifeline));
  pollfd line = kept->readable();
  constexpr std::string_view action = "watch the launcher";
  checked(fcntl(line.fd, F_SETOWN, getpid()), action);
  checked(fcntl(line.fd, F_SETSIG, SIGKILL), action);
  checked(fcntl(line.fd, F_SETFL, O_ASYNC), action);
  return !poll_until({&line, 1}, Clock::now());
}

/// A script may have left the launcher on purpose, for another job, network namespace or user.
void try_to_die_with_launcher(const Attempt& attempt) {
  const char* const job_id = std::getenv("LAMELLAR_JOB_ID");
  if (job_id == nullptr || job_id != attempt.job_id) return;
  try {
    die_with(call_launcher(attempt));
  } catch (const Error& error) {
    log(LogLevel::info, fmt::format("this PE may outlive its launcher: {}", error.what()));
  }
}

}  // namespace

std::string describe_signal(int signal) {
  return fmt::format("was ended by signal {} ({})", signal, strsignal(signal));
}

std::string Attempt::to_text() const {
  return fmt::format("{} {} {} {} {:d} {:d} {}", job, launcher, restarts, max_restarts, is_recovery,
                     is_supervised, job_id);
}

std::string Attempt::socket_name() const {
  return fmt::format("{}/launcher/{}/{}", job, launcher, restarts);
}

const Supervisor* Supervisor::of_this_process() {
  static const Supervisor* const only = []() -> const Supervisor* {
    const char* const text = std::getenv(Attempt::variable);
    Attempt given;
    std::istringstream in(text != nullptr && !place_is_taken(PlaceVariables::own) ? text : "");
    in >> given.job >> given.launcher >> given.restarts >> given.max_restarts >>
        given.is_recovery >> given.is_supervised >> given.job_id;
    if (!in) return nullptr;
    if (given.is_supervised) return new Supervisor(std::move(given));
    try_to_die_with_launcher(given);
    return nullptr;
  }();
  return only;
}

Supervisor::Supervisor(Attempt given) : attempt(std::move(given)), socket_(call_launcher(attempt)) {
  if (!die_with(call_launcher(attempt))) throw Error(launcher_is_gone);
}

void Supervisor::report(const Loss& loss) const { socket_.send(lost, to_bytes(loss)); }

Packet Supervisor::ask(const Packet& request) const {
  socket_.send(request);
  std::optional<Packet> answer = socket_.receive();
  if (!answer) throw Error(launcher_is_gone);
  return std::move(*answer);
}

}  // namespace lamellar::detail
