#pragma once

#include <string>
#include <vector>

#include <lamellar/detail/support/export.hpp>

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

}  // namespace lamellar::detail
