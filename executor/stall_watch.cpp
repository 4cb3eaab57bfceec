#include "executor/stall_watch.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <vector>

#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {
namespace {

constinit ThreadMutex stall_mutex{LockRank::stall_observer};
StallObserver* stall_observer LAMELLAR_GUARDED_BY(stall_mutex) = nullptr;
std::atomic<Seconds> stall_timeout{};

bool is_library_source(std::string_view file) {
  namespace fs = std::filesystem;
  static const fs::path sources = fs::path(__FILE__).lexically_normal().parent_path().parent_path();
  const fs::path within = fs::path(file).lexically_normal().lexically_relative(sources);
  return !within.empty() && (*within.begin() == "lib" || *within.begin() == "executor");
}

bool is_in_program(const Where& where) {
  const std::string_view file = where.file_name();
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  return where.line() != 0 && !has(file, "include/lamellar/") && !has(file, "include/c++/") &&
         !(has(where.function_name(), "lamellar::") && is_library_source(file));
}

void add_stall(std::vector<Stall>& stalls, const Stall& stall) {
  auto same = std::ranges::find_if(stalls, [&](const Stall& other) {
    return other.who == stall.who && other.call == stall.call &&
           other.where.line() == stall.where.line() &&
           std::string_view(other.where.file_name()) == stall.where.file_name();
  });
  if (same == stalls.end()) same = stalls.insert(same, stall);
  ++same->count;
  same->longest = std::max(same->longest, stall.longest);
}

}  // namespace

void set_stall_observer(StallObserver* observer, Seconds timeout) {
  const ScopedLock lock(stall_mutex);
  stall_observer = observer;
  stall_timeout = observer != nullptr ? timeout : Seconds{};
}

Stall describe_wait(const WaitSite* innermost) {
  Stall stall;
  stall.call = "a call of the runtime";
  for (const WaitSite* site = innermost; site != nullptr; site = site->outer) {
    stall.call = site->call;
    if (!is_in_program(site->where)) continue;
    stall.where = site->where;
    break;
  }
  return stall;
}

Deadline StallWatch::check() {
  // The setting publishes nothing else, so a relaxed load is enough.
  const Seconds timeout = stall_timeout.load(std::memory_order_relaxed);
  if (entries_.empty() || timeout == Seconds{}) return never;
  const Deadline now = Clock::now();
  if (now < next_look_) return next_look_;

  std::vector<Stall> stalls;
  for (Entry& entry : entries_) {
    entry.since_ = std::min(entry.since_, now);
    const Seconds age = now - entry.since_;
    if (age < std::max(timeout, 2 * entry.reported_age_)) continue;
    entry.reported_age_ = age;
    Stall stall = describe_wait(entry.site_);
    stall.who = entry.who_;
    stall.longest = age;
    add_stall(stalls, stall);
  }
  if (!stalls.empty()) {
    const ScopedLock lock(stall_mutex);
    if (stall_observer != nullptr) stall_observer->on_stalls(stalls);
  }
  constexpr int looks_per_timeout = 8;
  next_look_ = deadline_after(std::max(timeout / looks_per_timeout, Seconds(1e-3)));
  return next_look_;
}

}  // namespace lamellar::detail
