#include <lamellar/checkpoint.hpp>

#include "lib/checkpoint/checkpoint_state.hpp"

namespace lamellar {

using detail::CheckpointState;

Checkpoint::Checkpoint(detail::TeamState& world, std::unique_ptr<CheckpointState> state)
    : world_(&world), state_(std::move(state)) {}

Checkpoint::Checkpoint(const World& world, const std::filesystem::path& directory)
    : Checkpoint(team_state_of(world),
                 std::make_unique<CheckpointState>(
                     team_state_of(world), open_directory_store(team_state_of(world), directory))) {
}

Checkpoint Checkpoint::in_memory(const World& world, std::string_view name) {
  detail::TeamState& all = team_state_of(world);
  return {all, std::make_unique<CheckpointState>(all, open_memory_store(all, name))};
}

Checkpoint::Checkpoint(Checkpoint&&) noexcept = default;
Checkpoint& Checkpoint::operator=(Checkpoint&&) noexcept = default;
Checkpoint::~Checkpoint() = default;

CheckpointState& Checkpoint::state() const {
  if (!state_) throw Error("this Checkpoint has been moved from");
  return *state_;
}

void Checkpoint::add(std::string_view name, std::unique_ptr<detail::Item> item) {
  state().add(name, std::move(item));
}

void Checkpoint::save(Where where) {
  const detail::WaitSite site(name_of(detail::Call::checkpoint_save), where);
  state().save();
}

bool Checkpoint::restore(Where where) {
  const detail::WaitSite site(name_of(detail::Call::checkpoint_restore), where);
  return state().restore();
}

}  // namespace lamellar
