#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/error.hpp>

#include "lib/support/posix.hpp"

// A file on which the members of a team work together. The errors of the local calls give only the
// reason, to which a FileJob adds the file's name.
namespace lamellar::detail {

class FileJob {
 public:
  FileJob(TeamState& team, Call call, std::string name)
      : team_state_(team), call_(call), name_(std::move(name)) {}

  /// Collective. If `work` throws on any member, all throw an Error that names the file.
  void step(FunctionRef<void()> work) const;

 private:
  TeamState& team_state_;
  Call call_;
  std::string name_;
};

template <class Result>
Result or_throw(Result result) {
  if (result < 0) throw Error(std::generic_category().message(errno));
  return result;
}

inline constexpr std::size_t usual_chunk_bytes = std::size_t{4} << 20;

/// Calls `visit(positions, memory)` for a run of the file, a chunk at a time.
void for_each_chunk(Slice run, std::size_t element_size,
                    FunctionRef<void(View, std::span<std::byte>)> visit,
                    std::size_t chunk_bytes = usual_chunk_bytes);

/// A regular file that is open for reading.
struct InputFile {
  explicit InputFile(const std::filesystem::path& path);

  UniqueFd fd;
  std::uint64_t size = 0;
};

/// Gives the bytes read, which are fewer only if the file ends.
std::size_t read_up_to(int file, std::span<std::byte> bytes, std::uint64_t offset);
void read_exactly(int file, std::span<std::byte> bytes, std::uint64_t offset);
void write_all(int file, std::span<const std::byte> bytes, std::uint64_t offset);

/// Throws where the kernel would answer a file of that size with SIGXFSZ.
void check_size_limit(std::uint64_t size);

/// Makes a file that is not there yet.
UniqueFd create_file(const std::filesystem::path& path);

/// Writes a new file's start and gives it its size, for all hosts to see.
void begin_file(const UniqueFd& file, std::string_view start, std::uint64_t size);

/// A new name lasts only once its directory is on disk, where that can be asked for.
void sync_directory(const std::filesystem::path& directory) noexcept;

/// One PE's run of bytes in a file that other hosts write at the same time.
class RunWriter {
 public:
  RunWriter(const std::string& path, std::uint64_t begin, std::uint64_t end);

  void write(std::span<const std::byte> bytes, std::uint64_t offset) const;
  /// Some file systems report a full disk only here.
  void finish() const;

 private:
  const UniqueFd file_;
  // Without O_DSYNC, Linux's NFS client widens a write to its page, over the next host's bytes.
  const UniqueFd shared_pages_;
  const std::uint64_t first_own_;  // the bounds of the pages that the run fills
  const std::uint64_t last_own_;
};

}  // namespace lamellar::detail
