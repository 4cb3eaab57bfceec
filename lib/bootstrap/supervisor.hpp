#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <lamellar/pe.hpp>

#include "lib/bootstrap/packet_socket.hpp"

// Under `--max-restarts` or `--join`, lamellar-run supervises its PEs: it tells them which attempt
// they are, hears from them of lost PEs, and keeps their checkpoints. Otherwise it only ends them.
namespace lamellar::detail {

/// What a PE is told.
struct Attempt {
  static constexpr const char* variable = "_LAMELLAR_ATTEMPT";

  [[nodiscard]] std::string to_text() const;
  /// Where the launcher listens for as long as the attempt lasts.
  [[nodiscard]] std::string socket_name() const;
  /// Whether a loss would start the job again.
  [[nodiscard]] bool is_retried() const noexcept { return restarts < max_restarts; }

  std::string job;  ///< The same in all attempts, on all hosts.
  std::size_t launcher = 0;
  std::size_t restarts = 0;
  std::size_t max_restarts = 0;
  bool is_recovery = false;
  bool is_supervised = false;
  std::string job_id;  ///< The LAMELLAR_JOB_ID of its PEs.
};

/// A PE that ended by no decision of the program's.
struct Loss {
  Pe pe = 0;
  std::string cause;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(pe, cause);
  }
};

// The causes of a Loss.
inline constexpr const char* fell_silent = "fell silent";
std::string describe_signal(int signal);

/// A PE's connection to its launcher.
class Supervisor {
 public:
  // The kinds of packet.
  static constexpr char lost = 'L';
  static constexpr char for_keeper = 'K';

  /// Null if there is none. Throws Error if it has gone. Supervised or not, a process of
  /// lamellar-run's is from then on killed when the attempt ends, even under a script.
  static const Supervisor* of_this_process();

  /// From any thread.
  void report(const Loss& loss) const;
  /// Blocks until the answer has come.
  [[nodiscard]] Packet ask(const Packet& request) const;

  const Attempt attempt;

 private:
  explicit Supervisor(Attempt given);

  PacketSocket socket_;
};

}  // namespace lamellar::detail
