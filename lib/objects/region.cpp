#include <algorithm>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/detail/objects/creation.hpp>
#include <lamellar/detail/objects/region_base.hpp>
#include <lamellar/error.hpp>

#include "lib/objects/registry.hpp"
#include "lib/objects/window.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// Collective. Cards are used only if all members have one, as all must reach every word alike.
bool all_have_network_atomics(TeamState& team, std::size_t word_size) {
  team.require_member();
  NoSuspendScope::check_wait();
  Lamella& lamella = team.attribute<Registry>().rma().lamella();
  const bool uses_network = std::ranges::any_of(
      team.world_pes, [&](Pe pe) { return lamella.capabilities(pe).is_network; });
  bool has_them = false;
  try {
    has_them = uses_network && word_size == sizeof(std::uint64_t) && lamella.atomics() != nullptr;
  } catch (const Error& error) {
    log(LogLevel::warn, fmt::format("a region gets no network atomics: {}", error.what()));
  }
  return all_reduce_now(team, has_them, op::bit_and, Call::make_region);
}

}  // namespace

Handle create_region(TeamState& team, ObjectScope scope, std::size_t size, std::size_t element_size,
                     std::uint16_t type, Atomics atomics) {
  const bool by_card = atomics == Atomics::network && all_have_network_atomics(team, element_size);
  auto& registry = team.attribute<Registry>();
  const auto make = [&]() -> std::unique_ptr<Object> {
    auto part = std::make_unique<WindowPart>();
    part->has_network_atomics = by_card;
    add_window(*part, registry.heap(), size, element_size);
    return part;
  };
  if (scope == ObjectScope::members)
    return create_with_storage(team, {size, 0, type, Call::make_region}, make);
  run_destructions();
  return registry.add(make(), registry.new_id(scope), team);
}

Pe owner_of(const Object& region) noexcept { return region.registry().root_of(region.id()); }

void throw_outside(std::size_t first, std::size_t count, std::size_t size) {
  if (static_cast<std::ptrdiff_t>(count) < 0 && first + count < first) {
    throw Error(fmt::format("the range from {} is out of range: it ends at {}, before it begins",
                            first, first + count));
  }
  // A negative number that was converted is easier to recognise with its sign.
  throw Error(fmt::format("{} elements from index {} are out of range: there are {}",
                          static_cast<std::ptrdiff_t>(count), static_cast<std::ptrdiff_t>(first),
                          size));
}

void throw_not_owner(Pe owner) {
  throw Error(fmt::format("this region's memory is on world PE {}; use get and put here", owner));
}

}  // namespace lamellar::detail
