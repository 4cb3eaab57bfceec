#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/sync.hpp>

#include "lib/membership/liveness_link.hpp"
#include "lib/membership/liveness_tree.hpp"
#include "lib/membership/report_token.hpp"
#include "lib/support/doorbell.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {

/// Ends this PE when another has ended too soon or has fallen silent. It watches sockets of its own
/// from a thread that runs no user code, because on the data path a dead peer looks like a slow
/// one.
class Liveness final : private FailureObserver {
 public:
  /// Another user of the tree. It is called on the watching thread, and must not block.
  class Listener {
   public:
    virtual void on_message(const LivenessMessage& message, FunctionRef<void()> pass_on) = 0;
    virtual void on_beat() = 0;

   protected:
    ~Listener() = default;
  };

  Liveness(LivenessTree tree, const HostLayout& layout, Pe my_pe, const Config& config);
  Liveness(const Liveness&) = delete;
  Liveness& operator=(const Liveness&) = delete;
  ~Liveness();

  /// Start-up is over: no error can now be thrown on every PE.
  void started() noexcept { starting_ = false; }

  void set_listener(Listener* listener);

  /// Sends to every other PE.
  void spread(const LivenessMessage& message) { pass_on(message, nullptr); }

  /// In order. A PE counts from its third missed beat.
  [[nodiscard]] std::vector<Pe> silent_for(Seconds span) const;

  /// Collective. Waits, as a task does, until no PE needs this one any more.
  void leave();

 private:
  /// What this PE knows of the line that says why the job ends.
  enum class Report : std::uint8_t { unknown, printed_elsewhere, may_print };

  struct Neighbour : LivenessLink {
    using LivenessLink::LivenessLink;

    std::atomic<std::uint64_t> missed_beats{0};
    std::atomic<bool> has_spoken{false};  // until then it may be waiting for another host
    std::optional<LivenessMessage> exit_notice;
  };

  void watch();
  void await_farewells();
  void stop_watching();
  void read(Neighbour& neighbour);
  void handle(Neighbour& from, const LivenessMessage& message);
  void pass_on(const LivenessMessage& message, const Neighbour* from);
  void beat();
  void announce_silence(const Neighbour& neighbour, bool silent);
  void note_silence(const LivenessMessage& message);
  void lose(const Neighbour& neighbour);
  void leave_to_supervisor(const Neighbour& neighbour, std::string cause) const;
  [[noreturn]] void give_up(const Neighbour& neighbour);
  [[nodiscard]] bool is_remote(const Neighbour& neighbour) const;
  /// How long a neighbour has been silent, as a fraction of the silence that ends the job.
  [[nodiscard]] double patience_spent(const Neighbour& neighbour) const noexcept;
  void end_frozen_neighbours() const noexcept;
  void count_leaver();
  void let_go();
  void tell_all_at_once(const LivenessMessage& message) const noexcept;
  [[nodiscard]] bool reports_loss_of(const Neighbour& neighbour) const;
  [[nodiscard]] Pe second_host() const;
  void await_report(Seconds patience) const noexcept;
  bool claim_report() noexcept override;
  void on_failure(int status, int peers_status) noexcept override;
  void on_exit_notice(ExitCause how, int number) noexcept override;

  const Pe my_pe_;
  const HostLayout& layout_;
  const Seconds timeout_;  // 0 for never
  const Seconds start_up_timeout_;
  const Seconds beat_interval_;
  std::deque<Neighbour> neighbours_;  // the children, and then the parent
  const std::size_t children_;

  const ReportToken report_token_;
  std::atomic<Report> report_{Report::unknown};
  std::atomic<bool> leaves_report_to_another_{false};
  std::atomic<pid_t> watching_thread_{0};
  FailureObserver* launcher_ = nullptr;
  std::atomic<bool> starting_{true};
  std::atomic<bool> needs_launcher_{false};  // the tree alone would not end every PE

  ThreadMutex listener_mutex_{LockRank::liveness_listener};
  Listener* listener_ LAMELLAR_GUARDED_BY(listener_mutex_) = nullptr;

  mutable ThreadMutex silence_mutex_;
  std::map<Pe, Deadline> silent_since_ LAMELLAR_GUARDED_BY(silence_mutex_);

  std::atomic<std::size_t> leavers_{0};  // among this PE and its children's branches
  std::atomic<bool> free_to_go_{false};
  Doorbell stop_;
  Event all_left_;
  std::thread thread_;
};

}  // namespace lamellar::detail
