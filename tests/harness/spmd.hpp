#pragma once

#include <unistd.h>

#include <array>
#include <cstddef>
#include <functional>
#include <string>

#include <doctest/doctest.h>

#include <lamellar/lamellar.hpp>

// Every PE runs every case, in the same order, and the job is quiet between cases. Use CHECK, not
// REQUIRE: a PE that left a case early would leave the others in its collectives.

/// The World of the configuration under test.
const lamellar::World& world();

inline lamellar::Pe me() { return world().my_pe(); }
inline std::size_t pes() { return world().num_pes(); }
inline lamellar::Pe next_pe() { return (me() + 1) % pes(); }
inline lamellar::Pe previous_pe() { return (me() + pes() - 1) % pes(); }

/// Calls `test` with the world, and then with the even and the odd PEs, each in reverse order.
inline void on_teams(const std::function<void(const lamellar::Team&)>& test) {
  test(world());
  const auto rank = static_cast<std::int64_t>(me());
  if (pes() > 2) test(world().split(rank % 2, -rank));
}

inline std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// Whether traffic with a PE goes through a network.
inline bool is_far(lamellar::Pe pe) {
  const lamellar::Config& config = world().config();
  return (config.backend == "ucx" || config.backend == "libfabric") &&
         (config.disable_on_node_shmem || world().exec_am_pe(pe, host_name).get() != host_name());
}

/// The text of the exception of type `E` that `action` throws, or a note that there was none.
template <class E = lamellar::Error, class Action>
std::string thrown_by(Action&& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline void check_holds(const std::string& text, const std::string& part, const char* file,
                        int line) {
  INFO(std::string(file) << ':' << line << ": " << text);
  CHECK((part.empty() ? text != "(nothing was thrown)" : text.find(part) != std::string::npos));
}

/// Checks that an expression throws an exception of that type whose text holds `part`, if any.
#define CHECK_FAILS(Type, part, ...) \
  check_holds(thrown_by<Type>([&] { static_cast<void>(__VA_ARGS__); }), part, __FILE__, __LINE__)
