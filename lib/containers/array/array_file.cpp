#include <lamellar/detail/containers/array_file.hpp>
#include <lamellar/detail/containers/array_operation.hpp>

#include "lib/io/npy_file.hpp"

namespace lamellar::detail {

Slice run_in_file(ArrayRef array) {
  const TeamState& team = array.part.team_state();
  const Layout& layout = array.part.layout;
  if (!layout.is_in_rank_order()) return Slice::share(array.view.size, team.size, team.my_rank);
  const View own = array.own();
  const std::size_t begin =
      own.size == 0 ? 0 : layout.index_of({team.my_rank, own.begin}) - array.view.begin;
  return {begin, begin + own.size};
}

void save_array(ArrayRef array, const std::filesystem::path& path, NpyType type,
                FunctionRef<void(View, void*)> get) {
  save_npy_file(array.part.team_state(), path, type, {array.view.size}, run_in_file(array), get);
}

Handle load_array(TeamState& team, const std::filesystem::path& path, NpyType type, ArrayType array,
                  Distribution distribution) {
  const NpyReader file(team, path);
  file.require(type, 1, "array");
  const std::size_t size = file.header().shape.front();
  Handle handle = create_array(team, array, size, distribution);
  auto& part = part_of<ArrayPart>(handle);
  file.read(run_in_file({part, {0, size}}),
            [&](View indices, std::byte* memory) { put_elements(part, indices, memory).get(); });
  return handle;
}

}  // namespace lamellar::detail
