#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/pe.hpp>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/bootstrap/packet_socket.hpp"

namespace lamellar::detail {

/// The PEs of one host, each connected to the first of them, the hub. What goes wrong at the hub
/// is thrown on every member.
class HostStar {
 public:
  struct Link {
    Pe pe = 0;
    PacketSocket socket;
  };

  /// Collective over `members`, which are in order and may start in any.
  HostStar(std::string_view name, std::vector<Pe> members, Pe my_pe, Seconds timeout);

  /// Collective. The hub gets each member's bytes, in member order, and `answer` replaces them by
  /// what that member is to be given.
  std::string ask_hub(std::string bytes, FunctionRef<void(std::span<std::string>)> answer);

  void barrier() {
    ask_hub({}, [](std::span<std::string> /*all*/) {});
  }

  /// Collective. Gives each member a copy of the hub's descriptor; the others' are not read.
  UniqueFd broadcast(UniqueFd fd);

  [[nodiscard]] std::span<const Pe> members() const noexcept { return members_; }
  [[nodiscard]] Pe my_pe() const noexcept { return my_pe_; }
  [[nodiscard]] bool is_hub() const noexcept { return my_pe_ == members_.front(); }

  /// The hub has a link to every other member, and they have one to the hub.
  [[nodiscard]] std::vector<Link> take_links() && noexcept { return std::move(links_); }

 private:
  void admit_members(std::string_view name);
  void admit(PacketSocket socket);
  void join_hub(std::string_view name);
  std::string receive_pieces(const Link& link, Deadline deadline);
  Packet receive(const Link& link, Deadline deadline);
  [[noreturn]] void throw_everywhere(const std::string& reason) const;

  std::vector<Pe> members_;
  Pe my_pe_;
  Seconds timeout_;
  std::vector<Link> links_;
};

}  // namespace lamellar::detail
