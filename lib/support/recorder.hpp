#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include <boost/circular_buffer.hpp>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/detail/support/scopes.hpp>

namespace lamellar::detail {

/// How one thread has spent its time.
struct Timeline {
  struct Event {
    SpanLabel label;
    Deadline begin;
    Deadline end;
    pid_t thread = 0;
  };
  struct Total {
    std::uint64_t count = 0;
    Seconds time{};
  };

  // The newest of each kind. They are apart so that a flood of messages pushes out none of the
  // program's own.
  boost::circular_buffer_space_optimized<Event> users;
  boost::circular_buffer_space_optimized<Event> runtimes;
  std::uint64_t dropped = 0;

  std::map<std::uint64_t, Seconds> in_handlers;
  std::map<std::string, Total, std::less<>> waits;
};

/// Keeps the spans of a PE's threads, for LAMELLAR_STATS and LAMELLAR_TRACE. A process has one at
/// most.
class Recorder {
 public:
  /// Spans of each kind that one thread keeps.
  static constexpr std::size_t most_events = 32768;

  struct Track {
    ThreadMutex mutex;
    Timeline timeline LAMELLAR_GUARDED_BY(mutex);
  };

  /// After the executor's threads comes one track for all of the program's own.
  Recorder(std::size_t threads, bool traces);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Sends the calling thread's spans to a track of its own, and ends that.
  void attach(std::size_t thread) noexcept;
  static void detach() noexcept;

  /// Takes what each track holds.
  std::vector<Timeline> take();

 private:
  std::deque<Track> tracks_;
};

}  // namespace lamellar::detail
