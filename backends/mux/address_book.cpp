#include "backends/mux/address_book.hpp"

#include <cstring>
#include <utility>

namespace lamellar::detail {

void AddressBook::add(Pe pe, std::string address) {
  network_.connect(pe, address);
  is_known_[pe] = true;
  if (grid_.next_hop(my_pe_, pe) == my_pe_) served_.emplace(pe, std::move(address));
}

void AddressBook::ask(Pe pe) {
  if (asked_.try_emplace(pe).second) queue(grid_.next_hop(my_pe_, pe), {pe, 0, 0}, {});
}

void AddressBook::queue(Pe receiver, const Piece& piece, std::string_view bytes) {
  unsent_.emplace_back(
      receiver, std::string(reinterpret_cast<const char*>(&piece), sizeof piece).append(bytes));
}

void AddressBook::on_command(Pe source, Bytes payload) {
  Piece piece{};
  std::memcpy(&piece, payload.data(), sizeof piece);
  if (piece.size == 0) {
    constexpr std::size_t most = max_command_payload - sizeof piece;
    const std::string_view address = served_.at(piece.pe);
    for (std::size_t offset = 0; offset < address.size(); offset += most)
      queue(source, {piece.pe, address.size(), offset}, address.substr(offset, most));
    return;
  }
  const Bytes bytes = payload.subspan(sizeof piece);
  Answer& answer = asked_.at(piece.pe);
  answer.address.resize(piece.size);
  std::memcpy(&answer.address.at(piece.offset), bytes.data(), bytes.size());
  answer.received += bytes.size();
  if (answer.received == piece.size) complete_.push_back(piece.pe);
}

void AddressBook::advance(Lamella& lamella) {
  for (const Pe pe : std::exchange(complete_, {}))
    add(pe, std::move(asked_.extract(pe).mapped().address));
  while (!unsent_.empty() && lamella.send(unsent_.front().first, header,
                                          std::as_bytes(std::span(unsent_.front().second))))
    unsent_.pop_front();
}

}  // namespace lamellar::detail
