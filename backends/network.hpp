#pragma once

#include <sys/resource.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/error.hpp>

#include "backends/lamella.hpp"

// The contract between the library and a network plug-in. A plug-in links to nothing of the
// library's, so it can use only what is inline.
namespace lamellar::detail {

struct NetworkOptions {
  Pe my_pe = 0;
  std::size_t num_pes = 1;
  bool spans_hosts = false;
  bool within_host = false;  ///< It also carries traffic between the PEs of one host.
  bool may_lend = true;      ///< It may reach private memory. All PEs agree on that.
  std::string provider;      ///< LAMELLAR_ROFI_PROVIDER.
  std::string domain;        ///< LAMELLAR_ROFI_DOMAIN.
  std::string interface;     ///< To prefer, where the network runs on sockets.
  std::string card;          ///< To prefer among several, by the kernel's name for it.

  /// Lowers the network's own limit on one operation, beyond which a transfer is cut up.
  std::uint64_t largest_operation = std::numeric_limits<std::uint64_t>::max();
};

/// A lamella that reaches every PE by transfers, and may need its peers to poll for them.
class NetworkLamella : public Lamella {
 public:
  /// What the other PEs need to reach this one.
  [[nodiscard]] virtual std::string address() const = 0;

  /// Takes a PE's address, once, before the first call that names that PE. Commands and transfers
  /// may also come from PEs whose addresses it has not been given.
  virtual void connect(Pe pe, const std::string& address) = 0;

  /// The library and the devices that it may use, for an error.
  [[nodiscard]] virtual std::string description() const = 0;

  void disarm() noexcept final {}
};

/// Atomics on a card that a NetworkLamella also uses. It connects by commands on that lamella.
class CardAtomics : public NetworkAtomics {
 public:
  /// The header of its commands, which no other command may have.
  static constexpr std::uint64_t header = 0xadd2'e55b'00c0'03ff;

  CardAtomics() = default;
  CardAtomics(const CardAtomics&) = delete;
  CardAtomics& operator=(const CardAtomics&) = delete;
  virtual ~CardAtomics() = default;

  /// Only notes the command, as it comes inside a poll.
  virtual void on_command(Pe source, Bytes payload) = 0;
  /// Whether it must be polled. No descriptor tells of its completions.
  [[nodiscard]] virtual bool is_busy() const noexcept = 0;
  /// False when nothing happened.
  virtual bool poll(Lamella& lamella) = 0;
};

/// What the verbs plug-in exports, under the name `lamellar_atomics_plugin`.
struct AtomicsPlugin {
  const char* version;
  /// Null if the device, such as "mlx5_0" or "mlx5_0:1", is no card with atomics.
  std::unique_ptr<CardAtomics> (*open)(const std::string& device);
};

/// What a network's plug-in exports, under the name `lamellar_network_plugin`.
struct NetworkPlugin {
  const char* version;  ///< Of the library that it was built with; first in every version.
  std::unique_ptr<NetworkLamella> (*open)(const NetworkOptions& options);
  std::vector<std::string> (*devices)();
};

/// A command as it travels on a network, which does not say who sent it.
struct Envelope {
  static constexpr std::size_t head_size = 2 * sizeof(std::uint64_t);

  /// Gives the bytes to send.
  Bytes fill(Pe from, std::uint64_t command, Bytes bytes) noexcept {
    source = from;
    header = command;
    if (!bytes.empty()) std::memcpy(payload.data(), bytes.data(), bytes.size());
    return {reinterpret_cast<const std::byte*>(this), head_size + bytes.size()};
  }

  std::uint64_t source;
  std::uint64_t header;
  std::array<std::byte, max_command_payload> payload;
};

/// A NIC pins what it registers, so the usual cause of a refusal is the limit on that.
[[noreturn]] inline void throw_unregistered(const char* network, std::size_t size,
                                            const char* reason) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  throw OutOfMemory(
      std::string(network) + " cannot register " + std::to_string(size) + " bytes: " + reason +
      "; the locked-memory limit (`ulimit -l`) is " +
      (limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur) + " bytes"));
}

}  // namespace lamellar::detail
