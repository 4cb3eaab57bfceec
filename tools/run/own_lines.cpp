#include "tools/run/own_lines.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>
#include <utility>

#include <fmt/format.h>

namespace lamellar::run {
namespace {

std::string unsaid;

}  // namespace

pollfd room_to_say() { return {unsaid.empty() ? -1 : STDERR_FILENO, POLLOUT, 0}; }

void say_if_room() {
  pollfd target = room_to_say();
  if (!unsaid.empty() && detail::poll_until({&target, 1}, detail::Clock::now()))
    std::fputs(std::exchange(unsaid, {}).c_str(), stderr);
}

void say(std::string_view line) {
  unsaid += fmt::format("lamellar-run: {}\n", line);
  say_if_room();
}

void say_the_rest(Signals& signals) {
  for (say_if_room(); !unsaid.empty() && signals.interruption() == 0; say_if_room()) {
    std::array fds{room_to_say(), signals.readable()};
    detail::poll_until(fds, detail::never);
    signals.next();
  }
}

}  // namespace lamellar::run
