#pragma once

#include <filesystem>
#include <optional>

#include <lamellar/config.hpp>
#include <lamellar/stats.hpp>
#include <lamellar/team.hpp>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/support/recorder.hpp"

namespace lamellar::detail {

/// The files of LAMELLAR_STATS and LAMELLAR_TRACE, which PE 0 writes as the World ends.
class Profile {
 public:
  /// Collective. Throws ConfigError on every PE if PE 0 cannot write one. A file that is there is
  /// left as it is until `write`.
  Profile(const Config& config, Bootstrap& bootstrap, std::size_t threads);

  /// Null if neither file is wanted.
  [[nodiscard]] Recorder* recorder() noexcept { return recorder_ ? &*recorder_ : nullptr; }

  /// Collective, once the job is quiet.
  void write(const Team& world, FunctionRef<Stats()> read_stats);

 private:
  std::filesystem::path stats_;
  std::filesystem::path trace_;
  std::optional<Recorder> recorder_;
  const Deadline start_ = Clock::now();
};

}  // namespace lamellar::detail
