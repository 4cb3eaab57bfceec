#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <boost/intrusive/list.hpp>

#include <lamellar/detail/support/scopes.hpp>

namespace lamellar::detail {

enum class WhoWaits : std::uint8_t { main, task, user_thread };

/// Waits at one place that have gone on too long.
struct Stall {
  WhoWaits who = WhoWaits::main;
  std::string_view call;
  Where where;  ///< In the program; its line is 0 where that is not known.
  std::size_t count = 0;
  Seconds longest{};
};

class StallObserver {
 public:
  /// On the thread that has the waits, and for one thread at a time.
  virtual void on_stalls(std::span<const Stall> stalls) = 0;

 protected:
  ~StallObserver() = default;
};

/// For the whole process, as the program's own threads wait too. Null turns the reports off.
void set_stall_observer(StallObserver* observer, Seconds timeout);

/// The call that the program made, or else the runtime's outermost.
Stall describe_wait(const WaitSite* innermost);

/// One thread's waits that have no deadline. A wait reads no clock: it is timed from the first
/// look that finds it, and is reported again each time that its age has doubled.
class StallWatch {
  using Hook =
      boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

 public:
  /// Lists the calling task's wait, for as long as it lives.
  class Entry : public Hook {
   public:
    Entry(StallWatch& watch, WhoWaits who) noexcept : who_(who) { watch.entries_.push_back(*this); }

   private:
    friend StallWatch;

    const WaitSite* site_ = current_scopes.site;
    WhoWaits who_;
    Deadline since_ = never;
    Seconds reported_age_{};
  };

  /// Reports what is due. Gives the time by which it should be called again.
  Deadline check();

 private:
  boost::intrusive::list<Entry, boost::intrusive::constant_time_size<false>> entries_;
  Deadline next_look_;
};

}  // namespace lamellar::detail
