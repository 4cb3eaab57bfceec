#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/network.hpp"
#include "lib/bootstrap/grid.hpp"

namespace lamellar::detail {

/// The network addresses that a PE knows. It starts with those of its neighbours on the grid, and
/// gets any other on first use from the PE of its row that forwards to that one. Not thread-safe.
class AddressBook {
 public:
  /// The header of its commands, which no other command may have.
  static constexpr std::uint64_t header = 0xadd2'e55b'00c0'00ff;

  AddressBook(const Grid& grid, Pe my_pe, NetworkLamella& network)
      : grid_(grid), my_pe_(my_pe), network_(network), is_known_(grid.num_pes()) {}

  /// At start-up.
  void add(Pe pe, std::string address);

  /// Whether the network can reach that PE. If not, its address is asked for.
  bool knows_or_asks(Pe pe) {
    if (!is_known_[pe]) [[unlikely]] {
      ask(pe);
    }
    return is_known_[pe];
  }

  /// Only notes the command, as it comes inside a poll.
  void on_command(Pe source, Bytes payload);

  /// Whether `advance` has anything to do.
  [[nodiscard]] bool is_busy() const noexcept { return !unsent_.empty() || !complete_.empty(); }
  /// Sends its commands on `lamella`, and connects to the PEs whose addresses have come.
  void advance(Lamella& lamella);

 private:
  /// Begins a command. A question has a size of 0; an answer is followed by a piece of the address.
  struct Piece {
    Pe pe;
    std::size_t size;
    std::size_t offset;
  };

  struct Answer {
    std::string address;
    std::size_t received = 0;
  };

  void ask(Pe pe);
  void queue(Pe receiver, const Piece& piece, std::string_view bytes);

  const Grid& grid_;
  const Pe my_pe_;
  NetworkLamella& network_;
  std::vector<bool> is_known_;
  std::unordered_map<Pe, std::string> served_;  // those that others may ask this PE for
  std::unordered_map<Pe, Answer> asked_;
  std::vector<Pe> complete_;
  std::deque<std::pair<Pe, std::string>> unsent_;
};

}  // namespace lamellar::detail
