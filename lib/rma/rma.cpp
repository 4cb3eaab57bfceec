#include "lib/rma/rma.hpp"

#include <utility>

#include "lib/support/failure.hpp"

namespace lamellar::detail {

Rma::Rma(Channel& channel, TeamState& world)
    : channel_(channel), under_way_(channel.budget().transfers) {
  world.set_attribute(*this);
}

std::unique_ptr<Segment> Rma::register_block(const HeapBlock& block) {
  const ScopedLock lock(channel_);
  return channel_.port().lamella().expose(block);
}

void Rma::deregister(std::unique_ptr<Segment> segment) noexcept {
  const ScopedLock lock(channel_);
  segment.reset();
}

std::byte* Rma::map(Pe pe, std::string_view key) {
  const ScopedLock lock(channel_);
  return channel_.port().lamella().map(pe, key);
}

BufferPtr Rma::take_buffer(std::size_t size) {
  const ScopedLock lock(channel_);
  return channel_.pool().take(size);
}

void Rma::give_back(BufferPtr buffer) {
  const ScopedLock lock(channel_);
  channel_.pool().give_back(std::move(buffer));
}

void Rma::transfer(const Transfer& transfer, Completion& completion) noexcept {
  const ScopedLock lock(channel_);
  or_fail_in_network([&] {
    channel_.assert_held();
    channel_.port().transfer(transfer, completion);
  });
}

void Rma::complete_later(Bytes batch) noexcept {
  or_fail([&] {
    channel_.assert_held();
    channel_.loop_back(batch);
  });
}

void Rma::copy(Transfer::Direction direction, const PrivateBytes& bytes) noexcept {
  or_fail_in_network([&] { channel_.capabilities(bytes.pe).copier->copy(direction, bytes); });
}

}  // namespace lamellar::detail
