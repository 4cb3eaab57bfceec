#include "lib/rma/rma.hpp"

#include <utility>

#include "lib/support/failure.hpp"

namespace lamellar::detail {

Rma::Rma(Channel& channel, TeamState& world)
    : channel_(channel), under_way_(channel.budget().transfers) {
  world.set_attribute(*this);
}

Path Rma::path_to(Pe pe) {
  const ScopedLock lock(channel_);
  return or_fail_in_network([&] { return lamella().path_to(pe); });
}

std::byte* Rma::map(Pe pe, std::string_view key) {
  const ScopedLock lock(channel_);
  return lamella().map(pe, key);
}

std::byte* Rma::map_block(Pe pe, const HeapPlace& place) {
  const ScopedLock lock(channel_);
  return lamella().map_block(pe, place);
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

void Rma::transfer(Transfer transfer, Buffer& local, Completion& completion) noexcept {
  auto start = [this, transfer, &local, &completion]() mutable {
    channel_.assert_held();
    transfer.local = local.segment.get();
    channel_.port().transfer(transfer, completion);
  };
  const ScopedLock lock(channel_);
  or_fail_in_network([&] {
    channel_.assert_held();
    local.segment ? start() : channel_.pool().register_later(local, start);
  });
}

void Rma::start(const RemoteAtomic& atomic, Completion& completion) noexcept {
  const ScopedLock lock(channel_);
  or_fail_in_network([&] { lamella().atomics()->start(atomic, completion); });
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
