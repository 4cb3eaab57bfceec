// Saves and loads arrays as .npy files. Each member reads or writes one run of the file.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>
#include <vector>

#include <fmt/core.h>

#include <lamellar/detail/array_operation.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/containers/npy_header.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

/// One file, as the members of a team work on it together.
class FileJob {
 public:
  FileJob(Group& group, Call call, const fs::path& path)
      : group_(group), call_(call), path_(path) {}

  /// Collective. If `work` throws on any member, all throw an Error that names the file.
  void step(FunctionRef<void()> work) const {
    Outcome own;
    try {
      work();
    } catch (...) {
      own.error = std::current_exception();
    }
    if (const Verdict verdict = agree(group_, {.call = call_}, own); verdict.failed) {
      throw Error(fmt::format("cannot {} {}: {}{}", call_ == Call::save_npy ? "save" : "load",
                              path_.string(), verdict.reason,
                              verdict.rank == 0 ? "" : fmt::format(" (on PE {})", verdict.rank)));
    }
  }

 private:
  Group& group_;
  Call call_;
  const fs::path& path_;
};

template <class Result>
Result or_throw(Result result) {
  if (result < 0) throw Error(std::generic_category().message(errno));
  return result;
}

/// Calls `visit(indices, memory)` for this member's run of the file, a few megabytes at a time.
/// Where its own elements are not one run, it takes an equal share, which comes from or goes to
/// all.
void for_each_chunk(ArrayRef array, FunctionRef<void(View, std::span<std::byte>)> visit) {
  const ArrayPart& part = array.part;
  const Group& group = part.group();
  Slice run = Slice::share(array.view.size, group.size, group.my_rank);
  if (const View own = array.own(); part.layout.is_in_rank_order()) {
    run.begin =
        own.size == 0 ? 0 : part.layout.index_of({group.my_rank, own.begin}) - array.view.begin;
    run.end = run.begin + own.size;
  }
  const std::size_t most = std::max<std::size_t>((std::size_t{4} << 20) / part.element_size, 1);
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> memory(
      std::min<std::size_t>(most, run.size()) * part.element_size / sizeof(Line) + 1);
  for (std::size_t at = run.begin; at < run.end; at += most) {
    const std::size_t count = std::min<std::size_t>(most, run.end - at);
    visit({at, count}, std::as_writable_bytes(std::span(memory)).first(count * part.element_size));
  }
}

/// Repeats `pread` or `pwrite` until all has been moved or the file ends. Gives the bytes moved.
template <class Move, class Byte>
std::size_t move_all(Move move, const UniqueFd& file, std::span<Byte> bytes, std::uint64_t offset) {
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

void begin_file(Destination& destination, const fs::path& path, std::string_view header) {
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
  sync(file);
}

void check_size_limit(std::uint64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    throw Error(fmt::format("its {} bytes exceed the file size limit (`ulimit -f`) of {}", size,
                            limit.rlim_cur));
  }
}

NpyHeader read_header(const UniqueFd& file, NpyType type) {
  struct stat status{};
  or_throw(fstat(file.get(), &status));
  if (!S_ISREG(status.st_mode)) throw Error("it is not a regular file");
  std::string start(npy_header_limit, '\0');
  start.resize(move_all(pread, file, std::span(start), 0));
  NpyHeader header = parse_npy_header(start);
  if (header.type != type) {
    throw Error(fmt::format("its elements are {}, and the array's are {}", name_of(header.type),
                            name_of(type)));
  }
  if (header.shape.size() != 1)
    throw Error(fmt::format("it has {} dimensions, and an array has 1", header.shape.size()));
  const auto size = static_cast<std::uint64_t>(status.st_size);
  const std::uint64_t held = (size - std::min(size, header.data_offset)) / type.size;
  if (header.shape.front() > held) {
    throw Error(fmt::format("it is cut off: its header claims {} elements, and it holds {}",
                            header.shape.front(), held));
  }
  return header;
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

void save_array(ArrayRef array, const fs::path& path, NpyType type,
                FunctionRef<void(View, void*)> get) {
  Group& group = array.part.group();
  const bool leads = group.my_rank == 0;
  const FileJob job(group, Call::save_npy, path);
  const std::string header = format_npy_header(type, array.view.size);
  barrier(group, {.size = array.view.size, .call = Call::save_npy});
  Destination destination;
  try {
    job.step([&] { check_size_limit(header.size() + array.view.size * type.size); });
    job.step([&] {
      if (leads) begin_file(destination, path, header);
    });
    destination = Team(group).async_broadcast(destination, 0).get();
    job.step([&] {
      const UniqueFd file(open(destination.temporary.c_str(), O_WRONLY | O_CLOEXEC));
      if (!file && errno == ENOENT) throw Error("the PEs do not all see the same directory");
      or_throw(file.get());
      for_each_chunk(array, [&](View indices, std::span<std::byte> memory) {
        get(indices, memory.data());
        move_all(pwrite, file, memory, header.size() + indices.begin * type.size);
      });
      sync(file);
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
    barrier(group, {.call = Call::save_npy});
    throw;
  }
}

Handle load_array(Group& group, const fs::path& path, NpyType type, ArrayType array,
                  Distribution distribution) {
  const FileJob job(group, Call::load_npy, path);
  UniqueFd file;
  NpyHeader header;
  job.step([&] {
    // Opening a pipe would otherwise wait for its writer.
    file = UniqueFd(or_throw(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
    header = read_header(file, type);
  });
  const std::size_t size = header.shape.front();
  const std::size_t largest = all_reduce_now(group, size, op::max, Call::load_npy);
  job.step([&] {
    if (size != largest) {
      throw Error(fmt::format("it is not the same file on every PE: it has {} elements or {}", size,
                              largest));
    }
  });

  Handle handle = create_array(group, array, size, distribution);
  auto& part = part_of<ArrayPart>(handle);
  job.step([&] {
    for_each_chunk({part, {0, size}}, [&](View indices, std::span<std::byte> memory) {
      if (move_all(pread, file, memory, header.data_offset + indices.begin * type.size) !=
          memory.size()) {
        throw Error("it was cut off while it was being read");
      }
      make_native(memory, header);
      put_elements(part, indices, memory.data()).get();
    });
  });
  return handle;
}

}  // namespace lamellar::detail
