#include "tools/run/own_lines.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <string>

#include <fmt/format.h>

namespace lamellar::run {
namespace {

std::string unsaid;

}  // namespace

pollfd room_to_say() { return {unsaid.empty() ? -1 : STDERR_FILENO, POLLOUT, 0}; }

void say_if_room() {
  for (pollfd target = room_to_say();
       !unsaid.empty() && detail::poll_until({&target, 1}, detail::Clock::now());) {
    // A pipe that polls as writable promises no more.
    const std::size_t size = std::min<std::size_t>(unsaid.size(), PIPE_BUF);
    std::fwrite(unsaid.data(), 1, size, stderr);
    unsaid.erase(0, size);
  }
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
