#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace lamellar::detail {

/// Linux numbers no more CPUs than this.
inline constexpr std::size_t most_cpus = 8192;

/// The CPUs that the calling thread may run on, in order.
std::vector<std::uint16_t> allowed_cpus();

/// The CPUs in a file of the kernel's that lists them as "0-3,8", in order. None if it is missing.
std::vector<std::uint16_t> read_cpu_list(const std::filesystem::path& path);

/// With OMP_PROC_BIND or OMP_PLACES, OpenMP binds the main thread to its first place before `main`.
/// While this lives the thread has the CPUs of all the places, which the threads that it starts
/// keep.
class AllOpenMpPlaces {
 public:
  AllOpenMpPlaces();
  AllOpenMpPlaces(const AllOpenMpPlaces&) = delete;
  AllOpenMpPlaces& operator=(const AllOpenMpPlaces&) = delete;
  ~AllOpenMpPlaces();

  /// How many of the process's CPUs are in no place, and so are lost to the runtime too.
  [[nodiscard]] std::size_t cpus_left_out() const noexcept { return cpus_left_out_; }

 private:
  std::optional<std::vector<std::uint16_t>> bound_to_;
  std::size_t cpus_left_out_ = 0;
};

}  // namespace lamellar::detail
