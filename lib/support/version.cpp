#include <lamellar/version.hpp>

#include "lib/support/features.hpp"

namespace lamellar {

std::string version() { return LAMELLAR_VERSION; }

std::vector<std::string> available_backends() {
  std::vector<std::string> names{"local", "shmem"};
  if (detail::features::ucx) names.emplace_back("ucx");
  if (detail::features::libfabric) names.emplace_back("libfabric");
  return names;
}

std::string compiled_default_backend() {
  return detail::features::ucx ? "ucx" : detail::features::libfabric ? "libfabric" : "shmem";
}

}  // namespace lamellar
