#pragma once

#include <optional>
#include <string>
#include <vector>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/world.hpp>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// What a World that started in this process would find. Each `error` is empty where all is well.
struct Report {
  struct Backend {
    std::string name;
    std::vector<std::string> devices;
    std::string error;
  };

  struct Value {
    std::string name;
    std::string value;
    bool from_environment = false;
    std::string error;
  };

  std::vector<Backend> backends;
  std::vector<std::string> bootstraps;
  std::string launcher;
  std::string launcher_error;
  std::vector<Value> settings;
  std::vector<std::string> warnings;
};

/// Loads the network plug-ins, but joins no job.
LAMELLAR_EXPORT Report make_report();

/// Where a running PE is, and what it has got.
struct PeReport {
  std::string host;
  Pe first_on_host = 0;
  std::uint64_t cpus = 0;
  bool is_oversubscribed = false;
  std::optional<unsigned> numa_node;  ///< Nothing if its CPUs are on several, or none is known.
  bool spans_numa_nodes = false;
  std::vector<std::string> cards;  ///< The RDMA cards that are up.

  template <class Archive>
  void serialize(Archive& archive) {
    archive(host, first_on_host, cpus, is_oversubscribed, numa_node, spans_numa_nodes, cards);
  }
};

LAMELLAR_EXPORT PeReport report_pe(const World& world);

/// For a PE that has answered a request of this one's.
LAMELLAR_EXPORT Path path_to(const World& world, Pe pe);

}  // namespace lamellar::detail
