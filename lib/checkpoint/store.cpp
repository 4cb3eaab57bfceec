#include "lib/checkpoint/store.hpp"

#include <algorithm>

#include <lamellar/error.hpp>

namespace lamellar::detail {

void CheckpointStore::write_part(
    const Item& item, std::uint64_t size,
    FunctionRef<void(std::span<const std::byte>, std::uint64_t)> write) const {
  constexpr std::size_t largest_piece = std::size_t{1} << 20;
  constexpr const char* changed = "it changed while it was being saved";
  std::uint64_t done = 0;
  item.write(order(), [&](std::span<const std::byte> bytes) {
    if (bytes.size() > size - done) throw Error(changed);
    while (!bytes.empty()) {
      const std::size_t piece = std::min(bytes.size(), largest_piece);
      write(bytes.first(piece), done);
      bytes = bytes.subspan(piece);
      done += piece;
    }
  });
  if (done != size) throw Error(changed);
}

}  // namespace lamellar::detail
