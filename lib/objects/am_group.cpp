#include <lamellar/am_group.hpp>

#include "lib/messaging/messenger.hpp"

namespace lamellar {
namespace {

using detail::CodeId;

void run_members(Context& context, const detail::Packed& members) {
  std::exception_ptr error;
  members.open(team_state_of(context.team()), [&](detail::Reader& in) {
    const auto float_mode = detail::FloatMode::current();
    CodeId known{};
    void (*run)(detail::Reader&, Context&, bool&) = nullptr;
    while (in.at != in.end) {
      if (const auto id = detail::decode<CodeId>(in); std::exchange(known, id) != id) {
        run = reinterpret_cast<decltype(run)>(const_cast<void*>(detail::code_address(id)));
      }
      float_mode.load();
      bool was_read = false;
      try {
        run(in, context, was_read);
      } catch (...) {
        if (!was_read) throw;
        if (!error) error = std::current_exception();
      }
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace

std::size_t detail::most_members_in_message(const Team& team) noexcept {
  return team_state_of(team).attribute<detail::Messenger>().config().am_group_batch_size;
}

detail::Unsent::Unsent(const Team& team)
    : mark_(team_state_of(team).attribute<detail::Messenger>().activity().unsent_groups) {}

void detail::check_can_receive(const Team& team, Pe pe, Payload values) {
  const TeamState& team_state = team_state_of(team);
  const Pe target = team_state.world_pe(pe);
  check_receivers(team_state, {&target, 1}, values);
}

void AmGroup::add_member(Pe first, std::size_t count, detail::Payload member) {
  for (Pe pe = first; pe - first < count; ++pe)
    detail::check_can_receive(buffer_.team(), pe, member);
  for (Pe pe = first; pe - first < count; ++pe) {
    buffer_.add(pe, [&](detail::Packed& members) { members.append(member); });
  }
}

Future<void> AmGroup::exec() {
  return buffer_.send_all([this](Pe pe, const auto& message) {
    return buffer_.team().exec_am_pe(pe, run_members, message.members);
  });
}

}  // namespace lamellar
