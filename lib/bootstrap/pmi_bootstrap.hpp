#pragma once

#include <memory>
#include <string>

#include "lib/bootstrap/bootstrap.hpp"

namespace lamellar::detail {

/// A session with the launcher's process manager. Its calls block, and throw Error.
class Pmi {
 public:
  Pmi() = default;
  Pmi(const Pmi&) = delete;
  Pmi& operator=(const Pmi&) = delete;
  /// Tells the launcher that this process may end.
  virtual ~Pmi() = default;

  /// `key` is short and plain; `bytes` are any.
  virtual void put(const std::string& key, const std::string& bytes) = 0;
  /// Collective. Makes what all have put visible.
  virtual void fence() = 0;
  virtual std::string get(Pe pe, const std::string& key) = 0;

  /// Asks the launcher to end the job. It may be called while another call is blocked.
  virtual void abort(int status) noexcept = 0;

  Pe rank = 0;
  std::size_t size = 0;
};

// Each exists only in a build with its feature.
std::unique_ptr<Pmi> open_pmix();
std::unique_ptr<Pmi> open_pmi2();

/// A process has one session, which `open` makes for its first World and which lasts until it
/// exits.
std::unique_ptr<Bootstrap> join_by_pmi(std::unique_ptr<Pmi> (*open)(), Seconds timeout);

/// Ends that session early, if there is one. The launcher then does not end the job with this
/// process.
void leave_pmi();

}  // namespace lamellar::detail
