
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <optional>
#include <string>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/io/line_reader.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

constexpr Signature signature{.call = Call::for_each_line};

/// Stands for the size of a pipe or the like, which cannot be shared out.
constexpr std::uint64_t no_size = std::numeric_limits<std::uint64_t>::max();

std::uint64_t divisible_size(const std::filesystem::path& path) {
  struct stat file{};
  checked(stat(path.c_str(), &file), "read " + path.string());
  if (S_ISDIR(file.st_mode)) {
    errno = EISDIR;
    throw_system_error("read " + path.string());
  }
  return S_ISREG(file.st_mode) ? static_cast<std::uint64_t>(file.st_size) : no_size;
}

/// Collective. If `step` throws Error on any member, this throws the same text on all.
void on_every_member(TeamState& team, FunctionRef<void()> step) {
  Outcome own;
  try {
    step();
  } catch (const Error&) {
    own.error = std::current_exception();
  }
  if (const Agreement agreement = agree(team, signature, own); agreement.failed) {
    throw Error(agreement.rank == 0
                    ? agreement.reason
                    : fmt::format("{} (on PE {})", agreement.reason, agreement.rank));
  }
}

/// Collective. Throws on every member unless all see files of one size, or some see a stream.
std::optional<LineReader> open_share(TeamState& team, const std::filesystem::path& path) {
  std::uint64_t size = 0;
  on_every_member(team, [&] { size = divisible_size(path); });
  const auto [largest, not_smallest] =
      all_reduce_now(team, std::array{size, ~size}, op::max, signature.call);
  // A launcher gives standard input to the first PE alone, so /dev/stdin may be a file only there.
  // The files of /proc have a size of 0, whatever they hold.
  const bool is_stream = largest == no_size || largest == 0;
  if (!is_stream && largest != ~not_smallest) {
    throw Error(fmt::format("{} is not the same file on every PE: its size is from {} to {} bytes",
                            path.string(), ~not_smallest, largest));
  }
  std::optional<LineReader> reader;
  on_every_member(team, [&] {
    const Slice share = is_stream ? Slice::all() : Slice::share(size, team.size, team.my_rank);
    if (!is_stream || team.my_rank == 0) reader.emplace(path, share.begin, share.end);
  });
  return reader;
}

void for_each_line(TeamState& team, const std::filesystem::path& path,
                   FunctionRef<void(std::string_view)> visit) {
  team.require_member();
  std::optional<LineReader> reader = open_share(team, path);
  Outcome read;
  try {
    for (std::optional<std::string_view> line; reader && (line = reader->next()); ++read.count) {
      visit(*line);
    }
  } catch (...) {
    ++read.count;
    read.error = std::current_exception();
  }
  // The members before the first that failed have counted all their lines.
  if (const Agreement agreement = agree(team, signature, read); agreement.failed) {
    throw Error(fmt::format("{}:{}: {}", path.string(), agreement.count, agreement.reason));
  }
}

}  // namespace
}  // namespace lamellar::detail

void lamellar::Team::visit_lines(const std::filesystem::path& path,
                                 detail::FunctionRef<void(std::string_view)> visit) const {
  detail::for_each_line(*team_state_, path, visit);
}
