#include <lamellar/version.hpp>

namespace lamellar {

std::string version() { return LAMELLAR_VERSION; }

std::vector<std::string> available_backends() { return {"local", "shmem"}; }

std::string compiled_default_backend() { return "shmem"; }

}  // namespace lamellar
