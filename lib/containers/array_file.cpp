#include <lamellar/detail/array_operation.hpp>

#include "lib/containers/npy_file.hpp"

namespace lamellar::detail {
namespace {

/// This member's elements where they are one run of the file, and else an equal share.
Slice run_in_file(ArrayRef array) {
  const Group& group = array.part.group();
  const Layout& layout = array.part.layout;
  if (!layout.is_in_rank_order()) return Slice::share(array.view.size, group.size, group.my_rank);
  const View own = array.own();
  const std::size_t begin =
      own.size == 0 ? 0 : layout.index_of({group.my_rank, own.begin}) - array.view.begin;
  return {begin, begin + own.size};
}

}  // namespace

void save_array(ArrayRef array, const std::filesystem::path& path, NpyType type,
                FunctionRef<void(View, void*)> get) {
  save_npy_file(array.part.group(), path, type, {array.view.size}, run_in_file(array), get);
}

Handle load_array(Group& group, const std::filesystem::path& path, NpyType type, ArrayType array,
                  Distribution distribution) {
  const NpyReader file(group, path);
  file.require(type, 1, "array");
  const std::size_t size = file.header().shape.front();
  Handle handle = create_array(group, array, size, distribution);
  auto& part = part_of<ArrayPart>(handle);
  file.read(run_in_file({part, {0, size}}),
            [&](View indices, std::byte* memory) { put_elements(part, indices, memory).get(); });
  return handle;
}

}  // namespace lamellar::detail
