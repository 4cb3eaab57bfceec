#pragma once

#include <memory>
#include <string>
#include <vector>

#include <lamellar/config.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Tells a process which PE it is, and lets the PEs swap addresses before they have a network.
class Bootstrap {
 public:
  Bootstrap(const Bootstrap&) = delete;
  Bootstrap& operator=(const Bootstrap&) = delete;
  virtual ~Bootstrap() = default;

  [[nodiscard]] Pe my_pe() const noexcept { return my_pe_; }
  [[nodiscard]] std::size_t num_pes() const noexcept { return num_pes_; }

  /// Collective. Every PE's bytes, by rank. Throws Error after the start-up timeout.
  virtual std::vector<std::string> all_gather(const std::string& bytes) = 0;

 protected:
  Bootstrap(Pe my_pe, std::size_t num_pes) : my_pe_(my_pe), num_pes_(num_pes) {}

 private:
  Pe my_pe_;
  std::size_t num_pes_;
};

/// Joins the job that the settings describe, which has one PE if they describe none.
std::unique_ptr<Bootstrap> join_job(const Config& config);

}  // namespace lamellar::detail
