#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/runtime/system_report.hpp"

namespace lamellar::check {

/// What one PE has got.
struct PeFindings {
  detail::PeReport place;
  detail::Path path;  ///< To a PE of the next host or, with one host, to the next PE.
  std::uint64_t threads = 0;
  std::optional<std::uint64_t> locked_memory_limit;  ///< Nothing where there is none.
  std::optional<std::uint64_t> open_files_limit;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(place, path.library, path.transport, path.device, threads, locked_memory_limit,
            open_files_limit);
  }
};

struct Outcome {
  std::string name;
  std::string failure;  ///< Empty if it passed.
};

/// From PE 0 to one other, while the rest are idle.
struct Speed {
  std::string name;
  Pe pe = 0;
  double round_trip_us = 0;
  double put_gb_per_s = 0;
  double get_gb_per_s = 0;
};

/// Whole only on PE 0, apart from `outcomes`.
struct Findings {
  Config config;
  std::size_t hosts = 0;
  bool has_network_atomics = false;
  std::vector<PeFindings> pes;
  std::vector<Outcome> outcomes;
  std::vector<Speed> speeds;
};

/// Collective. The file that it writes is in `directory`, and is removed again.
Findings examine(const World& world, const std::filesystem::path& directory);

/// One for each kind of trouble, which names the PEs that have it.
std::vector<std::string> warnings_about(const Findings& findings);

void print_text(const Findings& findings);
void print_json(const Findings& findings);

}  // namespace lamellar::check
