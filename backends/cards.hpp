#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace lamellar::detail {

/// An RDMA card's port that is up.
struct Card {
  std::string name;  ///< Such as "mlx5_0".
  std::string port;  ///< Empty for a card that numbers none.
  /// The same for ports that are known to reach each other: on one subnet.
  std::string subnet;
  double rate = 0;
  std::vector<std::string> interfaces;  ///< The IP interfaces on it.
  std::vector<std::uint16_t> cpus;      ///< Those near it, in order.
};

/// A device's name, such as "mlx5_0" or "mlx5_0:1", in its parts.
struct DeviceName {
  explicit DeviceName(const std::string& device)
      : card(device.substr(0, device.find(':'))),
        port(device.substr(std::min(card.size() + 1, device.size()))) {}

  std::string card;
  std::string port;  ///< Empty for any.
};

/// In the order of their names. `root` is where /proc and /sys are.
std::vector<Card> find_cards(const std::filesystem::path& root = "/");

/// Whether a device, such as "mlx5_0" or "mlx5_0:1", is a card with no such port up.
bool is_link_down(const std::string& device, const std::filesystem::path& root = "/");

/// The fastest card, and all that are as fast on its subnet.
std::vector<Card> interchangeable(std::span<const Card> cards);

/// Of cards that are not none: among those nearest to a PE's CPUs, the one that its rank gives.
const Card& card_for(std::span<const Card> cards, std::span<const std::uint16_t> cpus,
                     std::size_t rank_on_host);

/// What a card pins of the caller's memory stays in the library's cache. Under a limit, that could
/// leave none for the message buffers.
bool may_pin_freely();

}  // namespace lamellar::detail
