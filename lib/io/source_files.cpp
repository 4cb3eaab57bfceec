#include "lib/io/source_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/io/compression.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// What the members who looked at a path saw. Joining takes the greatest of each.
struct Sighting {
  /// Stands for the size of a pipe or the like.
  static constexpr std::uint64_t no_size = std::numeric_limits<std::uint64_t>::max();

  static Sighting join(const Sighting& a, const Sighting& b) {
    return {std::max(a.largest, b.largest), std::max(a.not_smallest, b.not_smallest),
            a.is_directory || b.is_directory, a.is_compressed || b.is_compressed};
  }

  std::uint64_t largest = 0;
  std::uint64_t not_smallest = 0;
  bool is_directory = false;
  bool is_compressed = false;
};

Sighting look_at(const fs::path& path, bool opens) {
  struct stat status{};
  checked(stat(path.c_str(), &status), "read " + path.string());
  if (S_ISDIR(status.st_mode)) return {.is_directory = true};
  if (!S_ISREG(status.st_mode)) return {.largest = Sighting::no_size};
  const auto size = static_cast<std::uint64_t>(status.st_size);
  Sighting sighting{size, ~size};
  try {
    sighting.is_compressed = opens && size != 0 && Decompressor(path).is_compressed();
  } catch (const Error&) {
    // Its reader will meet the fault too, after the files before it.
    sighting.is_compressed = true;
  }
  return sighting;
}

/// Collective. All members look at a few paths, which shows a file that differs between hosts.
/// They share out many, to spare the file system.
std::vector<Sighting> look_at_all(TeamState& team, Call call, const Paths& paths) {
  constexpr std::size_t few = 16;
  std::vector<Sighting> own(paths.size());
  on_every_member(team, call, [&] {
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const bool is_own = i % team.size == team.my_rank;
      if (is_own || paths.size() <= few) own[i] = look_at(paths[i], is_own);
    }
  });
  return all_reduce_now(team, std::move(own), &Sighting::join, call);
}

std::vector<std::string> names_in(const fs::path& directory) {
  std::vector<std::string> names;
  bool has_directories = false;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    std::string name = entry.path().filename();
    if (name.starts_with('.')) continue;
    std::error_code reported_later;
    if (entry.is_directory(reported_later)) {
      has_directories = true;
    } else {
      names.push_back(std::move(name));
    }
  }
  if (error) throw Error(fmt::format("cannot read {}: {}", directory.string(), error.message()));
  if (names.empty() && has_directories)
    throw Error(directory.string() + " holds only directories; name those that are to be read");
  std::ranges::sort(names);
  return names;
}

/// Collective. The first member alone lists the directories.
Paths with_directories_listed(TeamState& team, Call call, const Paths& paths,
                              const std::vector<Sighting>& seen) {
  std::vector<std::vector<std::string>> names(paths.size());
  on_every_member(team, call, [&] {
    for (std::size_t i = 0; i < paths.size() && team.my_rank == 0; ++i) {
      if (seen[i].is_directory) names[i] = names_in(paths[i]);
    }
  });
  names = Team(team).async_broadcast(names, 0).get();
  Paths files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!seen[i].is_directory) files.push_back(paths[i]);
    for (const std::string& name : names[i]) files.push_back(paths[i] / name);
  }
  return files;
}

}  // namespace

void on_every_member(TeamState& team, Call call, FunctionRef<void()> step) {
  Outcome own;
  try {
    step();
  } catch (...) {
    own.error = std::current_exception();
  }
  if (const Agreement agreement = agree(team, {.call = call}, own); agreement.failed) {
    throw Error(agreement.rank == 0
                    ? agreement.reason
                    : fmt::format("{} (on PE {})", agreement.reason, agreement.rank));
  }
}

std::vector<SourceFile> list_files(TeamState& team, Call call, const FileSource& source) {
  team.require_member();
  Paths paths = source.paths();
  require_same(team, call, {{"paths", paths.size()}});
  std::vector<Sighting> seen = look_at_all(team, call, paths);
  if (std::ranges::any_of(seen, &Sighting::is_directory)) {
    paths = with_directories_listed(team, call, paths, seen);
    seen = look_at_all(team, call, paths);
  }
  std::vector<SourceFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    using enum SourceFile::Kind;
    const auto [largest, not_smallest, is_directory, is_compressed] = seen[i];
    // A launcher gives standard input to the first PE alone, so /dev/stdin may be a file only
    // there. The files of /proc have a size of 0, whatever they hold.
    if (largest == Sighting::no_size || largest == 0) {
      files.push_back({std::move(paths[i]), pipe, largest});
    } else if (largest == ~not_smallest) {
      files.push_back({std::move(paths[i]), is_compressed ? compressed : plain, largest});
    } else {
      throw Error(
          fmt::format("{} is not the same file on every PE: its size is from {} to {} bytes",
                      paths[i].string(), ~not_smallest, largest));
    }
  }
  return files;
}

}  // namespace lamellar::detail
