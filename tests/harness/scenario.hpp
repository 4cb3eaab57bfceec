#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <lamellar/lamellar.hpp>

// A scenario is a whole program, World and all, that a test in tests/jobs starts by name and
// judges from outside.
namespace scenario {

using Arguments = std::vector<std::string>;
using Body = void (*)(const Arguments&);

bool add(const char* name, Body body) noexcept;

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("scenario check failed: " + what);
}

inline lamellar::Pe next_pe(const lamellar::Team& team) {
  return (team.my_pe() + 1) % team.num_pes();
}

/// The first word of a line in the kernel's status of a process or thread.
inline std::string status_field(const std::string& name,
                                const std::filesystem::path& process = "/proc/self") {
  std::ifstream status(process / "status");
  std::string word;
  while (status >> word && word != name) {
  }
  status >> word;
  return word;
}

/// The most memory that the process has had, in bytes.
inline std::uint64_t peak_resident() { return std::stoull(status_field("VmHWM:")) << 10; }

}  // namespace scenario

#define SCENARIO(name)                                  \
  void name(const scenario::Arguments&);                \
  const bool name##_added = scenario::add(#name, name); \
  void name([[maybe_unused]] const scenario::Arguments& arguments)
