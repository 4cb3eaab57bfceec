#pragma once

#include <filesystem>
#include <memory>

#include <lamellar/config.hpp>

#include "backends/network.hpp"
#include "lib/bootstrap/grid.hpp"
#include "lib/membership/census.hpp"
#include "lib/support/doorbell.hpp"

namespace lamellar::detail {

/// What a PE has before it has a network.
struct NetworkStart {
  const Config& config;
  Bootstrap& bootstrap;
  const HostLayout& layout;
  const Grid& grid;
  const Doorbell& doorbell;
  std::filesystem::path plugins;
  NetworkOptions options;  ///< It needs only what no setting says.
};

/// Collective. Opens the back end that the settings name, swaps addresses, and joins it to `near`,
/// which may be null. Throws on every PE if one cannot open it, and ends the job if one PE's first
/// message gets no answer.
std::unique_ptr<Lamella> start_network(NetworkStart start, std::unique_ptr<Lamella> near);

}  // namespace lamellar::detail
