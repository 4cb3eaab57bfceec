#include "lib/io/npy_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <lamellar/error.hpp>
#include <lamellar/npy.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/io/long_double.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

/// One file, as the members of a team work on it together.
class FileJob {
 public:
  FileJob(TeamState& team, Call call, const fs::path& path)
      : team_state_(team), call_(call), path_(path) {}

  /// Collective. If `work` throws on any member, all throw an Error that names the file.
  void step(FunctionRef<void()> work) const {
    Outcome own;
    try {
      work();
    } catch (...) {
      own.error = std::current_exception();
    }
    if (const Agreement agreement = agree(team_state_, {.call = call_}, own); agreement.failed) {
      throw Error(fmt::format(
          "cannot {} {}: {}{}", call_ == Call::save_npy ? "save" : "load", path_.string(),
          agreement.reason, agreement.rank == 0 ? "" : fmt::format(" (on PE {})", agreement.rank)));
    }
  }

 private:
  TeamState& team_state_;
  Call call_;
  const fs::path& path_;
};

template <class Result>
Result or_throw(Result result) {
  if (result < 0) throw Error(std::generic_category().message(errno));
  return result;
}

/// Calls `visit(positions, memory)` for a run of the file, a few megabytes at a time.
void for_each_chunk(Slice run, std::size_t element_size,
                    FunctionRef<void(View, std::span<std::byte>)> visit) {
  const std::size_t most = std::max<std::size_t>((std::size_t{4} << 20) / element_size, 1);
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> memory(std::min<std::size_t>(most, run.size()) * element_size / sizeof(Line) +
                           1);
  for (std::size_t at = run.begin; at < run.end; at += most) {
    const std::size_t count = std::min<std::size_t>(most, run.end - at);
    visit({at, count}, std::as_writable_bytes(std::span(memory)).first(count * element_size));
  }
}

/// Repeats `pread` or `pwrite` until all has been moved or the file ends. Gives the bytes moved.
template <class SendRecv, class Byte>
std::size_t move_all(SendRecv move, const UniqueFd& file, std::span<Byte> bytes,
                     std::uint64_t offset) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t moved =
        move(file.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (moved == 0) break;
    if (moved > 0 || errno != EINTR) done += static_cast<std::size_t>(or_throw(moved));
  }
  return done;
}

/// Some file systems report a full disk only here.
void sync(const UniqueFd& file) { or_throw(fsync(file.get())); }

/// Where the new file is to go, past any symbolic link, and where it is written first.
struct Destination {
  std::string target;
  std::string temporary;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(target, temporary);
  }
};

void begin_file(Destination& destination, const fs::path& path, std::string_view header,
                std::uint64_t size) {
  destination.target = fs::weakly_canonical(fs::absolute(path));
  struct stat old{};
  const bool replaces = stat(destination.target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) throw Error("it is not a regular file");
  if (replaces) or_throw(access(destination.target.c_str(), W_OK));
  const std::string name = fs::path(destination.target)
                               .replace_filename(".npy-" + random_token().substr(0, 12) + ".tmp");
  const UniqueFd file(or_throw(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)));
  destination.temporary = name;
  if (replaces) or_throw(fchmod(file.get(), (old.st_mode & 0777) | S_IWUSR));
  move_all(pwrite, file, std::span(header), 0);
  // An NFS client takes what lies past the end that it knows for zeros.
  or_throw(ftruncate(file.get(), static_cast<off_t>(size)));
  sync(file);
}

/// One PE's run of bytes in a file that other hosts write at the same time.
class RunWriter {
 public:
  RunWriter(const std::string& path, std::uint64_t begin, std::uint64_t end)
      : file_(open_for_writing(path, 0)),
        shared_pages_(open_for_writing(path, O_DSYNC)),
        first_own_(round_up(begin, page_size())),
        last_own_(std::max(first_own_, end - end % page_size())) {}

  void write(std::span<const std::byte> bytes, std::uint64_t offset) const {
    const auto write_up_to = [&](std::uint64_t end, const UniqueFd& file) {
      const std::size_t size = std::min<std::uint64_t>(bytes.size(), end - std::min(end, offset));
      move_all(pwrite, file, bytes.first(size), offset);
      bytes = bytes.subspan(size);
      offset += size;
    };
    write_up_to(first_own_, shared_pages_);
    write_up_to(last_own_, file_);
    write_up_to(offset + bytes.size(), shared_pages_);
  }

  void finish() const { sync(file_); }

 private:
  static UniqueFd open_for_writing(const std::string& path, int flags) {
    UniqueFd file(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags));
    if (!file && errno == ENOENT) throw Error("the PEs do not all see the same directory");
    or_throw(file.get());
    return file;
  }

  const UniqueFd file_;
  // Without O_DSYNC, Linux's NFS client widens a write to its page, over the next host's bytes.
  const UniqueFd shared_pages_;
  const std::uint64_t first_own_;  // the bounds of the pages that the run fills
  const std::uint64_t last_own_;
};

void check_size_limit(std::uint64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    throw Error(fmt::format("its {} bytes exceed the file size limit (`ulimit -f`) of {}", size,
                            limit.rlim_cur));
  }
}

void check_long_doubles(std::span<const std::byte> bytes, const NpyHeader& header) {
  constexpr int own = std::numeric_limits<long double>::digits;
  if (!is_long_double(header.type)) return;
  if (header.long_double_digits != 0 ? header.long_double_digits != own
                                     : is_foreign_long_double(bytes, own)) {
    throw Error(
        "its long doubles are in the format of another kind of CPU; convert them to float64 where "
        "it was written");
  }
}

void make_native(std::span<std::byte> bytes, const NpyHeader& header) {
  if (header.type.kind == 'b') {
    for (std::byte& truth : bytes) truth = static_cast<std::byte>(truth != std::byte{0});
  }
  if (!header.swapped || header.type.kind == 'V') return;
  const std::size_t number = header.type.kind == 'c' ? header.type.size / 2 : header.type.size;
  for (std::size_t at = 0; at < bytes.size(); at += number)
    std::ranges::reverse(bytes.subspan(at, number));
}

}  // namespace

void save_npy_file(TeamState& team, const fs::path& path, NpyType type,
                   const std::vector<std::uint64_t>& shape, Slice own, MoveElements get) {
  const bool leads = team.my_rank == 0;
  const FileJob job(team, Call::save_npy, path);
  const std::string header = format_npy_header(type, shape);
  const std::uint64_t size =
      std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
  barrier(team, {.size = size, .call = Call::save_npy});
  Destination destination;
  try {
    const auto offset_of = [&](std::uint64_t index) { return header.size() + index * type.size; };
    job.step([&] { check_size_limit(offset_of(size)); });
    job.step([&] {
      if (leads) begin_file(destination, path, header, offset_of(size));
    });
    destination = Team(team).async_broadcast(destination, 0).get();
    job.step([&] {
      const RunWriter run(destination.temporary, offset_of(own.begin), offset_of(own.end));
      for_each_chunk(own, type.size, [&](View indices, std::span<std::byte> memory) {
        get(indices, memory.data());
        run.write(memory, offset_of(indices.begin));
      });
      run.finish();
    });
    job.step([&] {
      if (!leads) return;
      or_throw(std::rename(destination.temporary.c_str(), destination.target.c_str()));
      // The new name lasts only once its directory is on disk, where that can be asked for.
      const UniqueFd directory(
          open(fs::path(destination.target).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
      if (directory) fsync(directory.get());
    });
  } catch (const CollectiveMismatch&) {
    if (leads) unlink(destination.temporary.c_str());
    throw;
  } catch (const Error&) {
    if (leads) unlink(destination.temporary.c_str());
    // No member goes on, or ends the job, before that is gone.
    barrier(team, {.call = Call::save_npy});
    throw;
  }
}

NpyReader::NpyReader(TeamState& team, const fs::path& path) : team_state_(team), path_(path) {
  const FileJob job(team, Call::load_npy, path);
  job.step([&] {
    // Opening a pipe would otherwise wait for its writer.
    file_ = UniqueFd(or_throw(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
    struct stat status{};
    or_throw(fstat(file_.get(), &status));
    if (!S_ISREG(status.st_mode)) throw Error("it is not a regular file");
    file_size_ = static_cast<std::uint64_t>(status.st_size);
    std::string start(npy_header_limit, '\0');
    start.resize(move_all(pread, file_, std::span(start), 0));
    header_ = parse_npy_header(start);
  });
  const std::string own =
      fmt::format("({}) of {}{}", fmt::join(header_.shape, ", "), name_of(header_.type),
                  header_.fortran_order ? " in Fortran order" : "");
  const std::string first = Team(team).async_broadcast(own, 0).get();
  job.step([&] {
    if (own != first) {
      throw Error(
          fmt::format("it is not the same file on every PE: it holds {} or {}", first, own));
    }
  });
}

void NpyReader::require(NpyType type, std::size_t dimensions, std::string_view container) const {
  FileJob(team_state_, Call::load_npy, path_).step([&] {
    const std::vector<std::uint64_t>& shape = header_.shape;
    if (!type.accepts(header_.type)) {
      throw Error(fmt::format("its elements are {}, and the {}'s are {}", name_of(header_.type),
                              container, name_of(type)));
    }
    if (shape.size() != dimensions) {
      throw Error(fmt::format("it has {} dimension{}, and the {} has {}", shape.size(),
                              shape.size() == 1 ? "" : "s", container, dimensions));
    }
    const std::uint64_t held = (file_size_ - std::min(file_size_, header_.data_offset)) / type.size;
    if (std::accumulate(shape.begin(), shape.end(), Uint128{1}, std::multiplies()) > held) {
      throw Error(fmt::format("it is cut off: its header claims {} elements, and it holds {}",
                              fmt::join(shape, " by "), held));
    }
  });
}

void NpyReader::read(Slice own, MoveElements put) const {
  FileJob(team_state_, Call::load_npy, path_).step([&] {
    const std::size_t size = header_.type.size;
    for_each_chunk(own, size, [&](View positions, std::span<std::byte> memory) {
      if (move_all(pread, file_, memory, header_.data_offset + positions.begin * size) !=
          memory.size())
        throw Error("it was cut off while it was being read");
      make_native(memory, header_);
      check_long_doubles(memory, header_);
      put(positions, memory.data());
    });
  });
}

}  // namespace lamellar::detail

lamellar::NpyInfo lamellar::read_npy_info(const Team& team, const std::filesystem::path& path) {
  const detail::NpyReader file(team_state_of(team), path);
  const detail::NpyHeader& header = file.header();
  return {name_of(header.type), {header.shape.begin(), header.shape.end()}, header.fortran_order};
}
