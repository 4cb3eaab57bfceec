#include "tools/run/line_relay.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <string_view>
#include <utility>

namespace lamellar::run {
namespace {

/// A longer line is passed on in pieces, so that binary output takes no more memory than this.
constexpr std::size_t longest_line = std::size_t{16} << 20;

constexpr std::size_t block_size = std::size_t{64} << 10;

bool is_regular_file(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

/// The start of the text that a writable pipe takes without blocking: whole lines, if any fit.
std::string_view first_piece(std::string_view text) {
  if (text.size() <= PIPE_BUF) return text;
  const std::size_t end = text.substr(0, PIPE_BUF).rfind('\n');
  return text.substr(0, end != std::string_view::npos ? end + 1 : PIPE_BUF);
}

}  // namespace

LineRelay::LineRelay(detail::UniqueFd pipe, int target, WaitForReader wait_for_reader)
    : pipe_(std::move(pipe)),
      target_(target),
      wait_for_reader_(std::move(wait_for_reader)),
      is_to_file_(is_regular_file(target)) {}

bool LineRelay::relay() {
  std::array<char, block_size> block;  // NOLINT(*-member-init): filled by read
  const ssize_t count = read(pipe_.get(), block.data(), block.size());
  if (count == 0) pipe_ = {};
  if (count <= 0) return false;
  const std::string_view fresh(block.data(), static_cast<std::size_t>(count));
  pending_ += fresh;
  // A line of progress ends with CR, so that the next is written over it.
  const bool is_progress = fresh.back() == '\r' && target_ == STDERR_FILENO && isatty(target_) != 0;
  if (const std::size_t end = fresh.rfind(is_progress ? '\r' : '\n');
      end != std::string_view::npos) {
    write_out(pending_.size() - fresh.size() + end + 1);
  } else if (pending_.size() > longest_line) {
    write_out(pending_.size());
  }
  return true;
}

void LineRelay::finish() {
  // No more than the pipe held, as a process that the PE left behind may write for ever.
  for (auto left = static_cast<std::ptrdiff_t>(fcntl(pipe_.get(), F_GETPIPE_SZ));
       left > 0 && relay();) {
    left -= block_size;
  }
  write_out(pending_.size());
}

void LineRelay::write_out(std::size_t size) {
  for (std::string_view rest(pending_.data(), size); !rest.empty() && wait_for_reader_(target_);) {
    const std::string_view piece = is_to_file_ ? rest : first_piece(rest);
    const ssize_t count = write(target_, piece.data(), piece.size());
    if (count >= 0) {
      rest.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EPIPE) {
      pipe_ = {};  // the PE's next write meets a closed pipe, as it would with no launcher
      break;
    } else if (errno != EAGAIN) {
      detail::throw_system_error("write the job's output");
    }
  }
  pending_.erase(0, size);
}

}  // namespace lamellar::run
