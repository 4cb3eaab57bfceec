#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <lamellar/detail/support/deadline.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/pe.hpp>

#include "lib/bootstrap/host_layout.hpp"

namespace lamellar::detail {

/// Tells a process which PE it is, and lets the PEs swap addresses before they have a network.
class Bootstrap {
 public:
  /// One of the values that a PE publishes in an exchange.
  struct ValueId {
    Pe pe;
    std::size_t index;
  };

  /// One PE's part in an exchange.
  struct Request {
    std::vector<std::string> values{};
    std::vector<ValueId> wanted{};

    template <class Archive>
    void serialize(Archive& archive) {
      archive(values, wanted);
    }
  };

  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  [[nodiscard]] Pe my_pe() const noexcept { return my_pe_; }
  [[nodiscard]] std::size_t num_pes() const noexcept { return num_pes_; }

  /// Collective. Publishes this PE's values, waits for all PEs, and gives the values that it wants.
  /// Throws Error after the start-up timeout.
  virtual std::vector<std::string> exchange(const Request& request) = 0;

  /// Collective. Publishes what `make` gives, and gives what it gave on `sources`. If it threw
  /// Error on any PE, the first is thrown on all.
  std::vector<std::string> exchange_or_throw(FunctionRef<std::string()> make,
                                             std::span<const Pe> sources = {});

  /// A name of PE 0's host that all PEs are known to reach; empty if there is none.
  [[nodiscard]] virtual std::string reachable_host() const { return {}; }

 protected:
  Bootstrap(Pe my_pe, std::size_t num_pes) : my_pe_(my_pe), num_pes_(num_pes) {}

  /// For a bootstrap in which one process has every PE's request: what that PE wants.
  static std::vector<std::string> values_for(Pe pe, std::span<const Request> requests);

 private:
  Pe my_pe_;
  std::size_t num_pes_;
};

/// Blocks of about √P ranks. What concerns all PEs is summed up by the first of each block, its
/// leader, so that no PE reads a value of every other.
class RankBlocks {
 public:
  /// A job of up to this many PEs is one block.
  static constexpr std::size_t least_size = 64;

  explicit RankBlocks(std::size_t num_pes)
      : num_pes_(num_pes), size_(std::max(least_size, ceil_sqrt(num_pes))) {}

  [[nodiscard]] std::size_t count() const noexcept { return (num_pes_ + size_ - 1) / size_; }
  [[nodiscard]] std::size_t block_of(Pe pe) const noexcept { return pe / size_; }
  [[nodiscard]] Pe leader_of(Pe pe) const noexcept { return pe - pe % size_; }

  /// That value of each PE that `pe` leads; none unless it is a leader.
  [[nodiscard]] std::vector<Bootstrap::ValueId> of_members(Pe pe, std::size_t index) const;
  /// That value of each leader.
  [[nodiscard]] std::vector<Bootstrap::ValueId> of_leaders(std::size_t index) const;

 private:
  std::size_t num_pes_;
  std::size_t size_;
};

/// "PE 3 did not arrive within 60 s (LAMELLAR_STARTUP_TIMEOUT)", for any number of PEs.
std::string describe_missing(std::span<const Pe> missing, Seconds timeout);

}  // namespace lamellar::detail
