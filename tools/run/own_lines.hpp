// The launcher's own lines on standard error. It must not wait for their reader while it has a job.
#pragma once

#include <poll.h>

#include <string_view>

#include "tools/run/signals.hpp"

namespace lamellar::run {

/// Prints the line after the launcher's name, or keeps it if that would block.
void say(std::string_view line);

/// What to poll before `say_if_room`, which prints those that were kept.
pollfd room_to_say();
void say_if_room();

/// At the end. Prints those that were kept, unless the user has asked for the end or now does.
void say_the_rest(Signals& signals);

}  // namespace lamellar::run
