#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <lamellar/config.hpp>

#include "lib/bootstrap/bootstrap.hpp"

namespace lamellar::detail {

/// What started this process.
enum class Launcher : std::uint8_t {
  none,
  one_host,  ///< lamellar-run, or a loop that sets the same variables.
  store,     ///< The same, with LAMELLAR_KVS_ADDRESS.
  pmix,
  pmi2,
};

std::string_view describe(Launcher launcher);

/// Throws ConfigError, naming the fix, where the process is one of several tasks that have no
/// way to meet: each would otherwise run as a job of its own.
Launcher detect_launcher(const Config& config);

/// Joins the job that the settings or the launcher describe.
std::unique_ptr<Bootstrap> join_job(const Config& config);

}  // namespace lamellar::detail
