#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/containers/array/bucketing.hpp"
#include "lib/containers/parameter_server/server_part.hpp"

namespace lamellar::detail {

ParameterStore::ParameterStore(TeamState& world, std::vector<Pe> servers, std::size_t instances,
                               std::uint64_t key_count, std::size_t values_per_key,
                               std::size_t value_size, std::uint16_t type, Update update) {
  require_same(world, Call::make_parameter_server,
               {{"keys", key_count},
                {"values per key", values_per_key},
                {"servers", servers.size() / instances},
                {"instances", instances}});
  constexpr std::size_t most_per_key = std::size_t{1} << 32;
  if (values_per_key == 0 || values_per_key > most_per_key) {
    throw Error(fmt::format("a ParameterServer needs from 1 to {} values per key, not {}",
                            most_per_key, static_cast<std::ptrdiff_t>(values_per_key)));
  }
  Handle::operator=(create_object(world, {.type = type, .call = Call::make_parameter_server}, [&] {
    return std::make_unique<ServerPart>(std::move(servers), instances, key_count, values_per_key,
                                        value_size, std::move(update));
  }));
}

std::uint64_t ParameterStore::key_count() const { return part_of<ServerPart>(*this).key_count; }

std::size_t ParameterStore::values_per_key() const {
  return part_of<ServerPart>(*this).values_per_key;
}

std::vector<KeyRange> ParameterStore::key_ranges() const {
  return part_of<ServerPart>(*this).group_ranges;
}

std::size_t ParameterStore::check(const Indices& keys, std::optional<std::size_t> pushed) const {
  const auto& part = part_of<ServerPart>(*this);
  for_each_block(keys, 0, keys.count, [&](std::size_t /*position*/, IndexBlock block) {
    for (const std::uint64_t key : block) {
      const bool negative = keys.is_signed && static_cast<std::int64_t>(key) < 0;
      if (!negative && key < part.key_count) continue;
      throw Error(fmt::format("key {}{} is out of range: the parameter server has {} keys",
                              negative ? "-" : "", negative ? -key : key, part.key_count));
    }
  });
  const std::size_t count = keys.count * part.values_per_key;
  if (pushed.value_or(count) != count) {
    throw Error(fmt::format("{} keys with {} values each need {} values, but there are {}",
                            keys.count, part.values_per_key, count, pushed.value_or(count)));
  }
  return count;
}

Future<void> ParameterStore::start(const Indices& keys, const void* pushed, void* pulled) const {
  return part_of<ServerPart>(*this).start(
      keys, pushed, pulled,
      pulled != nullptr ? ServerPart::Action::pull : ServerPart::Action::push);
}

void ParameterStore::each_key(FunctionRef<void(std::uint64_t, void*)> visit) const {
  auto& part = part_of<ServerPart>(*this);
  std::size_t count = 0;
  between_visits(
      part, Call::server_for_each, [&] { return count = part.size(); },
      [&] {
        for (std::size_t place = 0; place < count; ++place) {
          part.lend(place, visit);
          catch_up(part.team_state());
        }
        return 0U;
      });
}

}  // namespace lamellar::detail
