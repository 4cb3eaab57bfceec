#include <fmt/core.h>

#include <lamellar/detail/array_part.hpp>
#include <lamellar/detail/creation.hpp>
#include <lamellar/error.hpp>
#include <lamellar/world.hpp>

#include "lib/objects/registry.hpp"

namespace lamellar::detail {
namespace {

/// No machine has the memory for more, and Layout's arithmetic needs the room.
constexpr std::size_t most_bytes = std::size_t{1} << 62;

std::size_t fewest_bytes_for(std::size_t offsets) {
  std::size_t bytes = 1;
  while (bytes < sizeof(std::size_t) && offsets > std::size_t{1} << (8 * bytes)) bytes *= 2;
  return bytes;
}

class HeapArrayPart final : public ArrayPart {
 public:
  HeapArrayPart(const Group& group, const Layout& layout, std::size_t element_size)
      : ArrayPart(layout, group.my_rank),
        storage_(group.registry->heap().allocate(local_size * element_size)) {
    data = storage_.data();
    offset_size = group.world->config().array_index_size == "static"
                      ? sizeof(std::size_t)
                      : fewest_bytes_for(layout.largest_part());
  }

 private:
  HeapBlock storage_;
};

}  // namespace

Handle create_array(Group& group, std::size_t size, std::size_t element_size,
                    Distribution distribution) {
  const auto type =
      static_cast<std::uint16_t>(element_size << 2 | static_cast<std::size_t>(distribution.kind()));
  const Signature signature{size, 0, type, Call::make_array};
  const auto make = [&]() -> std::unique_ptr<Object> {
    if (size > most_bytes / element_size) {
      throw OutOfMemory(
          fmt::format("cannot make an array of {} elements of {} bytes", size, element_size));
    }
    return std::make_unique<HeapArrayPart>(group, Layout(size, group.size, distribution),
                                           element_size);
  };
  return create_with_storage(group, signature, make);
}

void throw_bad_index(long double index, std::size_t size) {
  throw Error(fmt::format("index {:.0f} is out of range: the array has {} elements", index, size));
}

void throw_bad_offset(std::size_t offset, std::size_t local_size) {
  throw Error(fmt::format("local offset {} is out of range: this PE holds {} elements", offset,
                          local_size));
}

void throw_unequal_lengths(std::size_t indices, std::size_t values) {
  throw Error(
      fmt::format("there are {} indices but {} values; give as many of each", indices, values));
}

}  // namespace lamellar::detail
