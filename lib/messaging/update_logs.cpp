#include "lib/messaging/update_logs.hpp"

#include <utility>

#include <lamellar/detail/messaging/threads.hpp>
#include <lamellar/detail/messaging/update_log.hpp>

#include "lib/messaging/messenger.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

/// The only code of the program's that a log runs, beside the keys' hash.
constexpr const char* combining_code = "an operator of a map's values";

}  // namespace

constinit thread_local LogCursors log_cursors;

bool LogCursors::has_room() const noexcept {
  return cursors_.back().object == nullptr && current_thread_index != users_thread &&
         !NoSuspendScope::forbids(LockRank::update_log);
}

// A handler waits only for the credit of follow-ups, and its log could leave as requests.
bool LogCursors::end_count(const TeamState& team) noexcept {
  posts_ = 0;
  return has_room() && !team.attribute<Messenger>().is_in_handler();
}

LogCursor& UpdateLog::open(std::shared_ptr<UpdateLog> log, const Handler& handler) {
  auto& messenger = log->team_state_.attribute<Messenger>();
  return messenger.open(std::move(log), handler);
}

void UpdateLog::wait_if_forced() {
  auto& messenger = team_state_.attribute<Messenger>();
  if (current_no_suspend_scope != nullptr || !was_forced_ || messenger.is_in_handler()) return;
  was_forced_ = false;
  Channel& channel = messenger.channel();
  channel.wait_for_credit(channel.my_pe(), Lane::request);
}

std::size_t UpdateLog::written() noexcept {
  if (cursor_ == nullptr) return written_;
  const std::span entries = room().entries;
  const auto bytes = cursor_->next.load(std::memory_order_acquire) - entries.data();
  return static_cast<std::size_t>(bytes) / (entries.size() / length_);
}

/// Only a log that has nothing aside may be resumed at a later place than 0.
void UpdateLog::move_cursor(std::size_t place) noexcept {
  const auto [entries, aside] = room();
  cursor_->next.store(entries.data() + entries.size() / length_ * place, std::memory_order_relaxed);
  cursor_->end = entries.data() + entries.size();
  cursor_->aside = aside;
}

void UpdateLog::spill() {
  auto& messenger = team_state_.attribute<Messenger>();
  const bool is_kept = or_fail([&] {
    const FloatModeScope as_handlers(messenger.executor().float_mode());
    NoSuspendScope scope(NoSuspendScope::Allows::sends, combining_code);
    scope.hold(lock_);
    // The thread that sent for it could not wait for credit, so the owner's next messages must.
    if (leaves_ == Leaves::promptly && was_sent_) return false;
    pass_on(std::exchange(sent_, 0), ++logs_);
    move_cursor(0);
    return true;
  });
  if (!is_kept) messenger.close_logs();
  messenger.catch_up();
}

LogCursor& UpdateLogs::open(std::shared_ptr<UpdateLog> log, const Handler& handler, Open& own) {
  const ScopedLock logs_lock(log->lock_);
  // Each module has a handler of its own for the same posts.
  if (log->cursor_ != nullptr) {
    log->cursor_->handler = &handler;
    return *log->cursor_;
  }
  LogCursor& cursor = log_cursors.cursors_.at(own.size());
  own.push_back(log);
  cursor.object = &log->object_;
  cursor.handler = &handler;
  cursor.log = log.get();
  log->cursor_ = &cursor;
  log->move_cursor(log->written_);
  if (std::exchange(log->is_listed_, true)) return cursor;
  log->object_.pin();
  Activity::start(activity_.pinning);
  const ScopedLock lock(lock_);
  listed_.push_back(std::move(log));
  in_use_.store(true, std::memory_order_release);
  return cursor;
}

void UpdateLogs::close(Open& own, bool sends_few) noexcept {
  for (; !own.empty(); own.pop_back()) {
    log_cursors.posts_ = 0;
    send_if(*own.back(), [sends_few](UpdateLog& log) {
      log.written_ = log.written();
      std::exchange(log.cursor_, nullptr)->object = nullptr;
      return log.leaves_ == UpdateLog::Leaves::promptly || (sends_few && log.logs_ == 0);
    });
  }
}

void UpdateLogs::send_all() noexcept {
  send_each_if([](UpdateLog& log) { return log.was_forced_ = true; });
}

void UpdateLogs::send_stale(bool has_credit) noexcept {
  send_each_if([has_credit](UpdateLog& log) {
    if (log.leaves_ == UpdateLog::Leaves::promptly) return ++log.ticks_ >= 2;
    if (!has_credit) return false;
    constexpr unsigned most_idle_ticks = 3;
    constexpr unsigned most_ticks = 100;
    const std::size_t appended = log.logs_ * log.length_ + log.written();
    const bool has_rested = std::exchange(log.seen_, appended) == appended;
    log.idle_ticks_ = has_rested ? log.idle_ticks_ + 1 : 0;
    return log.idle_ticks_ >= most_idle_ticks || ++log.ticks_ >= most_ticks;
  });
}

void UpdateLogs::send_if(UpdateLog& log, FunctionRef<bool(UpdateLog&)> is_due) noexcept {
  Pinnable& object = log.object_;
  {
    NoSuspendScope scope(NoSuspendScope::Allows::sends, combining_code);
    scope.hold(log.lock_);
    if (!log.is_listed_ || !is_due(log)) return;
    const std::size_t written = log.written();
    or_fail([&] { log.send_all(std::exchange(log.sent_, written), written); });
    log.logs_ = log.ticks_ = log.idle_ticks_ = 0;
    log.was_sent_ = true;
    if (log.cursor_ != nullptr) return;
    // The owner takes the lock before it appends again.
    log.written_ = log.sent_ = 0;
    log.is_listed_ = false;
    const ScopedLock lock(lock_);
    std::erase_if(listed_, [&log](const auto& each) { return each.get() == &log; });
    in_use_.store(!listed_.empty(), std::memory_order_release);
  }
  object.unpin();
  activity_.finish(activity_.pinning);
}

void UpdateLogs::send_each_if(FunctionRef<bool(UpdateLog&)> is_due) noexcept {
  ScopedLock lock(lock_);
  const std::vector<std::shared_ptr<UpdateLog>> listed = listed_;
  // Another thread may take one off the list meanwhile.
  for (const auto& log : listed) log->object_.pin();
  Activity::start(activity_.pinning);
  lock.unlock();
  for (const auto& log : listed) {
    send_if(*log, is_due);
    log->object_.unpin();
  }
  activity_.finish(activity_.pinning);
}

}  // namespace lamellar::detail
