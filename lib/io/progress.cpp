#include "lib/io/progress.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>

#include <fmt/format.h>

#include "lib/support/log.hpp"
#include "lib/support/terminal.hpp"

namespace lamellar::detail {
namespace {

/// A read may run inside another.
std::atomic<bool> is_line_taken{false};

/// Its end, with nothing that a terminal would act on. The line must not wrap.
std::string short_name(std::string_view name) {
  constexpr std::size_t longest = 40;
  std::string shown = name.size() > longest ? "..." : "";
  for (const char byte : name.substr(name.size() - std::min(name.size(), longest)))
    shown += byte >= ' ' && byte <= '~' ? byte : '?';
  return shown;
}

}  // namespace

Progress::Progress(const TeamState& team, std::string_view verb, std::string_view name,
                   std::uint64_t total)
    : total_(total) {
  if (team.member(team.my_rank) != 0 || !errors_reach_terminal()) return;
  const std::string title = fmt::format("lamellar: {} {}:", verb, short_name(name));
  if (is_line_taken.exchange(true)) return;
  thread_ = std::jthread([this, title](const std::stop_token& stop) { show(stop, title); });
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  thread_ = {};
  is_line_taken = false;
}

void Progress::show(const std::stop_token& stop, const std::string& title) const {
  using namespace std::chrono_literals;
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  std::size_t width = 0;
  for (auto pause = 2000ms;
       !never.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); }); pause = 250ms) {
    const auto done = static_cast<double>(done_.load(std::memory_order_relaxed));
    const std::string amount =
        total_ != 0
            ? fmt::format(" {:.0f}%,", std::min(99.0, 100 * done / static_cast<double>(total_)))
        : done != 0 ? fmt::format(" {:.0f} MB,", done / 1e6)
                    : "";
    const std::string line =
        fmt::format("{}{} {} s", title, amount, (std::chrono::steady_clock::now() - start) / 1s);
    width = std::max(width, line.size());
    write_to_standard_error(fmt::format("{:{}}\r", line, width));
  }
  if (width != 0) write_to_standard_error(std::string(width, ' ') + '\r');
}

}  // namespace lamellar::detail
