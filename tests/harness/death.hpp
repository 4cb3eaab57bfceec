#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>

/// Prints "fault at SECONDS" by the calendar, and sends this process the signal.
inline void die_by(int signal) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  dprintf(STDOUT_FILENO, "fault at %.3f\n", now.count());
  kill(getpid(), signal);
}
