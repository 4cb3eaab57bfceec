#include "lib/support/recorder.hpp"

#include <unistd.h>

#include <atomic>
#include <utility>

#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {
namespace {

constinit thread_local Recorder::Track* own_track = nullptr;

// A thread of the program's may end a span while the World ends.
constinit ThreadMutex shared_track_mutex{LockRank::shared_track};
Recorder::Track* shared_track LAMELLAR_GUARDED_BY(shared_track_mutex) = nullptr;
std::atomic<bool> tracing{false};

void add_span(Recorder::Track& track, const SpanLabel& label, Deadline begin, Deadline end) {
  static thread_local const pid_t thread = gettid();
  const ScopedLock lock(track.mutex);
  Timeline& timeline = track.timeline;
  if (label.kind == SpanLabel::Kind::handler) timeline.in_handlers[label.handler] += end - begin;
  if (label.kind == SpanLabel::Kind::wait) {
    Timeline::Total& total = timeline.waits[{label.name.data(), label.length}];
    ++total.count;
    total.time += end - begin;
  }
  auto& events = label.kind == SpanLabel::Kind::user ? timeline.users : timeline.runtimes;
  if (events.full()) ++timeline.dropped;
  events.push_back({label, begin, end, thread});
}

void record_span(const SpanLabel& label, Deadline begin, Deadline end) {
  if (own_track != nullptr) return add_span(*own_track, label, begin, end);
  const ScopedLock lock(shared_track_mutex);
  if (shared_track != nullptr) add_span(*shared_track, label, begin, end);
}

}  // namespace

constinit thread_local Scopes current_scopes;

// Relaxed is enough, as a span goes to its thread's own track or, under a lock, to the shared one.
bool is_tracing() noexcept { return tracing.load(std::memory_order_relaxed); }

Span::Span(SpanLabel::Kind kind, std::string_view name, std::uint64_t handler) noexcept
    : label_{.kind = kind, .handler = handler},
      begin_(Clock::now()),
      outer_(std::exchange(current_scopes.span, this)) {
  label_.length = static_cast<std::uint8_t>(name.copy(label_.name.data(), label_.name.size()));
}

Span::~Span() {
  record_span(label_, begin_, Clock::now());
  // It is the innermost, unless the program keeps its spans in optionals or on the heap.
  Span** link = &current_scopes.span;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link != nullptr) *link = outer_;
}

void Span::pause_all() noexcept {
  const Deadline now = Clock::now();
  for (const Span* span = this; span != nullptr; span = span->outer_)
    record_span(span->label_, span->begin_, now);
}

void Span::resume_all() noexcept {
  const Deadline now = Clock::now();
  for (Span* span = this; span != nullptr; span = span->outer_) span->begin_ = now;
}

Recorder::Recorder(std::size_t threads, bool traces) : tracks_(threads + 1) {
  for (Track& track : tracks_) {
    const ScopedLock lock(track.mutex);
    track.timeline.users.set_capacity(traces ? most_events : 0);
    track.timeline.runtimes.set_capacity(traces ? most_events : 0);
  }
  const ScopedLock lock(shared_track_mutex);
  shared_track = &tracks_.back();
  tracing = traces;
}

Recorder::~Recorder() {
  const ScopedLock lock(shared_track_mutex);
  shared_track = nullptr;
  tracing = false;
}

void Recorder::attach(std::size_t thread) noexcept { own_track = &tracks_[thread]; }
void Recorder::detach() noexcept { own_track = nullptr; }

std::vector<Timeline> Recorder::take() {
  std::vector<Timeline> timelines(tracks_.size());
  for (std::size_t index = 0; index < tracks_.size(); ++index) {
    Track& track = tracks_[index];
    const ScopedLock lock(track.mutex);
    std::swap(timelines[index], track.timeline);
  }
  return timelines;
}

}  // namespace lamellar::detail
