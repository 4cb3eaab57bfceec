#pragma once

#include <cstring>
#include <memory>
#include <string>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// What lamellae share whose peers' heaps can be mapped: a key is a place in a heap's file, and a
/// transfer is a copy.
class MappedLamella : public Lamella {
 public:
  std::unique_ptr<Segment> expose(const HeapBlock& block) final {
    const auto* place = reinterpret_cast<const char*>(&block.place());
    return std::make_unique<Segment>(block.data(), std::string(place, sizeof(HeapPlace)));
  }

  std::byte* map(Pe pe, std::string_view key) final {
    HeapPlace place;
    std::memcpy(&place, key.data(), sizeof place);
    return map_block(pe, place);
  }

  bool transfer(const Transfer& transfer, Completion& completion) final {
    std::byte* remote = map(transfer.pe, transfer.remote_key) + transfer.remote_offset;
    std::byte* local = transfer.local->data() + transfer.local_offset;
    const bool get = transfer.direction == Transfer::Direction::get;
    std::memmove(get ? local : remote, get ? remote : local, transfer.size);
    completion.on_complete();
    return true;
  }

  std::byte* map_block(Pe pe, const HeapPlace& place) override = 0;
};

}  // namespace lamellar::detail
