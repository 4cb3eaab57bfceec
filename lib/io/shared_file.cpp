#include "lib/io/shared_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/format.h>

#include "lib/collectives/agreement.hpp"

namespace lamellar::detail {
namespace {

/// Repeats `pread` or `pwrite` until all has been moved or the file ends. Gives the bytes moved.
template <class Move, class Byte>
std::size_t move_all(Move move, int file, std::span<Byte> bytes, std::uint64_t offset) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t moved =
        move(file, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (moved == 0) break;
    if (moved > 0 || errno != EINTR) done += static_cast<std::size_t>(or_throw(moved));
  }
  return done;
}

UniqueFd open_for_writing(const std::string& path, int flags) {
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags));
  if (!file && errno == ENOENT) throw Error("the PEs do not all see the same directory");
  or_throw(file.get());
  return file;
}

const char* verb_of(Call call) {
  switch (call) {
    case Call::save_npy:
    case Call::save_mtx:
    case Call::write_text:
    case Call::checkpoint_save:
      return "save";
    case Call::checkpoint_restore:
      return "restore";
    case Call::make_checkpoint:
      return "use";
    default:
      return "load";
  }
}

}  // namespace

void FileJob::step(FunctionRef<void()> work) const {
  Outcome own;
  try {
    work();
  } catch (...) {
    own.error = std::current_exception();
  }
  if (const Agreement agreement = agree(team_state_, {.call = call_}, own); agreement.failed) {
    throw Error(fmt::format("cannot {} {}: {}{}", verb_of(call_), name_, agreement.reason,
                            agreement.rank == 0 ? "" : fmt::format(" (on PE {})", agreement.rank)));
  }
}

void for_each_chunk(Slice run, std::size_t element_size,
                    FunctionRef<void(View, std::span<std::byte>)> visit, std::size_t chunk_bytes) {
  const std::size_t most = std::max<std::size_t>(chunk_bytes / element_size, 1);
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

// Opening a pipe would wait for its writer but for O_NONBLOCK.
InputFile::InputFile(const std::filesystem::path& path)
    : fd(or_throw(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK))) {
  struct stat status{};
  or_throw(fstat(fd.get(), &status));
  if (!S_ISREG(status.st_mode)) throw Error("it is not a regular file");
  size = static_cast<std::uint64_t>(status.st_size);
}

std::size_t read_up_to(int file, std::span<std::byte> bytes, std::uint64_t offset) {
  return move_all(pread, file, bytes, offset);
}

void read_exactly(int file, std::span<std::byte> bytes, std::uint64_t offset) {
  if (read_up_to(file, bytes, offset) != bytes.size())
    throw Error("it was cut off while it was being read");
}

void write_all(int file, std::span<const std::byte> bytes, std::uint64_t offset) {
  if (move_all(pwrite, file, bytes, offset) != bytes.size())
    throw Error("the file system takes no more bytes");
}

void check_size_limit(std::uint64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    throw Error(fmt::format("its {} bytes exceed the file size limit (`ulimit -f`) of {}", size,
                            limit.rlim_cur));
  }
}

UniqueFd create_file(const std::filesystem::path& path) {
  return UniqueFd(or_throw(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)));
}

void begin_file(const UniqueFd& file, std::string_view start, std::uint64_t size) {
  check_size_limit(size);
  write_all(file.get(), std::as_bytes(std::span(start)), 0);
  // An NFS client takes what lies past the end that it knows for zeros.
  or_throw(ftruncate(file.get(), static_cast<off_t>(size)));
  or_throw(fsync(file.get()));
}

void sync_directory(const std::filesystem::path& directory) noexcept {
  const UniqueFd opened(open(directory.c_str(), O_RDONLY | O_CLOEXEC));
  if (opened) fsync(opened.get());
}

RunWriter::RunWriter(const std::string& path, std::uint64_t begin, std::uint64_t end)
    : file_(open_for_writing(path, 0)),
      shared_pages_(open_for_writing(path, O_DSYNC)),
      first_own_(round_up(begin, page_size())),
      last_own_(std::max(first_own_, end - end % page_size())) {}

void RunWriter::write(std::span<const std::byte> bytes, std::uint64_t offset) const {
  const auto write_up_to = [&](std::uint64_t end, const UniqueFd& file) {
    const std::size_t size = std::min<std::uint64_t>(bytes.size(), end - std::min(end, offset));
    write_all(file.get(), bytes.first(size), offset);
    bytes = bytes.subspan(size);
    offset += size;
  };
  write_up_to(first_own_, shared_pages_);
  write_up_to(last_own_, file_);
  write_up_to(offset + bytes.size(), shared_pages_);
}

void RunWriter::finish() const { or_throw(fsync(file_.get())); }

}  // namespace lamellar::detail
