#include "lib/collectives/staging.hpp"

#include <cstring>
#include <utility>

namespace lamellar::detail {
namespace {

/// Not by one `memcpy`. At these sizes that is a `rep movsb`, which AMD's cores run several times
/// slower if the target lies just past the source within its page, as a large vector's data does.
void copy_by_lines(std::byte* to, Bytes from) noexcept {
  constexpr std::size_t line = 64;
  const std::size_t whole = from.size() / line * line;
  for (std::size_t at = 0; at < whole; at += line) std::memcpy(to + at, from.data() + at, line);
  std::memcpy(to + whole, from.data() + whole, from.size() - whole);
}

}  // namespace

Staging::~Staging() {
  for (auto& [pe, pair] : pairs_) rma_.give_back(std::move(pair.own));
}

void Staging::reserve(Pe pe) {
  if (pairs_.contains(pe)) return;
  BufferPtr own = rma_.take_unregistered_buffer(buffer_size_);
  std::byte* const data = own->data();
  pairs_.emplace(pe, Pair{std::move(own), data});
}

Bytes Staging::write(Pe pe, Bytes segment) {
  LAMELLAR_ASSERT(segment.size() <= buffer_size_);
  const Pair& pair = pairs_.at(pe);
  copy_by_lines(pair.held, segment);
  return std::as_bytes(std::span(&pair.own->block.place(), 1));
}

Bytes Staging::read(Pe pe, Reader& message) {
  HeapPlace place;
  message.read(&place, sizeof place);
  Pair& pair = pairs_.at(pe);
  if (pair.with_peer == nullptr) pair.with_peer = rma_.map_block(pe, place);
  std::swap(pair.held, pair.with_peer);
  return {pair.held, buffer_size_};
}

void Staging::read_into(Pe pe, Reader& message, std::span<std::byte> segment) {
  copy_by_lines(segment.data(), read(pe, message).first(segment.size()));
}

}  // namespace lamellar::detail
