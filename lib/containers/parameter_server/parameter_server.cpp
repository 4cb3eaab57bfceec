#include <algorithm>
#include <cstring>
#include <limits>
#include <map>

#include <fmt/format.h>

#include <lamellar/detail/containers/map_part.hpp>
#include <lamellar/detail/containers/parameter_store.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/containers/array/bucketing.hpp"
#include "lib/containers/fan_out.hpp"

namespace lamellar::detail {
namespace {

using Keys = std::vector<std::uint64_t>;
using Rows = std::vector<std::byte>;

class ServerPart final : public Object {
 public:
  using Update = std::function<void(void*, const void*, std::size_t)>;

  ServerPart(std::vector<Pe> server_pes, std::uint64_t key_count, std::size_t values_per_key,
             std::size_t value_size, Update update)
      : servers(std::move(server_pes)),
        key_count(key_count),
        values_per_key(values_per_key),
        row_size(values_per_key * value_size),
        update_(std::move(update)) {
    for (std::size_t rank = 0; rank < servers.size(); ++rank) {
      const Slice share = Slice::share(key_count, servers.size(), rank);
      ranges.push_back({share.begin, share.end});
    }
  }

  [[nodiscard]] std::size_t server_of(std::uint64_t key) const {
    return static_cast<std::size_t>(std::ranges::upper_bound(ranges, key, {}, &KeyRange::end) -
                                    ranges.begin());
  }

  /// `pushed` is empty or has a row for each key.
  Rows serve(const Keys& keys, const Rows& pushed, bool pulls) {
    Rows pulled(pulls ? keys.size() * row_size : 0);
    NoSuspendScope scope;
    scope.hold(lock_);
    lock_.assert_held();
    for (std::size_t i = 0; i < pushed.size() / row_size; ++i)
      update_(row_for(keys[i]), &pushed[i * row_size], values_per_key);
    for (std::size_t i = 0; i < pulled.size() / row_size; ++i) {
      if (std::byte* const* row = rows_.find(keys[i], KeyHash{}(keys[i])))
        std::memcpy(&pulled[i * row_size], *row, row_size);
    }
    return pulled;
  }

  const std::vector<Pe> servers;
  const std::uint64_t key_count;
  const std::size_t values_per_key;
  const std::size_t row_size;
  std::vector<KeyRange> ranges;

 private:
  using KeyHash = Hash<std::uint64_t>;

  std::byte* row_for(std::uint64_t key) LAMELLAR_REQUIRES(lock_) {
    const std::uint64_t hash = KeyHash{}(key);
    if (std::byte* const* row = rows_.find(key, hash)) return *row;
    const std::size_t rows_per_page = std::max<std::size_t>((std::size_t{64} << 10) / row_size, 1);
    const std::size_t place = rows_.size() % rows_per_page;
    if (place == 0) pages_.emplace_back(rows_per_page * row_size);
    return rows_.add(key, hash, &pages_.back()[place * row_size]);
  }

  Update update_;
  SpinLock lock_{LockRank::user_values};
  FlatTable<std::uint64_t, std::byte*, KeyHash> rows_ LAMELLAR_GUARDED_BY(lock_){new_salt()};
  std::vector<Rows> pages_ LAMELLAR_GUARDED_BY(lock_);
};

Rows serve_keys(const Handle& store, const Keys& keys, const Rows& pushed, bool pulls) {
  return part_of<ServerPart>(store).serve(keys, pushed, pulls);
}

/// One server's share of a call.
struct ServerBatch {
  Keys keys;
  Rows pushed;
  std::vector<std::size_t> origins;
};

}  // namespace

ParameterStore::ParameterStore(TeamState& world, std::vector<Pe> servers, std::uint64_t key_count,
                               std::size_t values_per_key, std::size_t value_size,
                               std::uint16_t type, Update update) {
  require_same(
      world, Call::make_parameter_server,
      {{"keys", key_count}, {"values per key", values_per_key}, {"servers", servers.size()}});
  constexpr std::size_t most_per_key = std::size_t{1} << 32;
  if (values_per_key == 0 || values_per_key > most_per_key) {
    throw Error(fmt::format("a ParameterServer needs from 1 to {} values per key, not {}",
                            most_per_key, static_cast<std::ptrdiff_t>(values_per_key)));
  }
  Handle::operator=(create_object(world, {.type = type, .call = Call::make_parameter_server}, [&] {
    return std::make_unique<ServerPart>(std::move(servers), key_count, values_per_key, value_size,
                                        std::move(update));
  }));
}

std::uint64_t ParameterStore::key_count() const { return part_of<ServerPart>(*this).key_count; }

std::size_t ParameterStore::values_per_key() const {
  return part_of<ServerPart>(*this).values_per_key;
}

std::vector<KeyRange> ParameterStore::key_ranges() const {
  return part_of<ServerPart>(*this).ranges;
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
  const auto& part = part_of<ServerPart>(*this);
  const std::size_t row_size = part.row_size;
  std::vector<ServerBatch> batches(part.servers.size());
  for_each_block(keys, 0, keys.count, [&](std::size_t position, IndexBlock block) {
    for (const std::uint64_t key : block) {
      ServerBatch& batch = batches[part.server_of(key)];
      batch.keys.push_back(key);
      if (pulled != nullptr) batch.origins.push_back(position);
      if (pushed != nullptr) {
        const std::byte* const row = static_cast<const std::byte*>(pushed) + position * row_size;
        batch.pushed.insert(batch.pushed.end(), row, row + row_size);
      }
      ++position;
    }
  });

  const Team world(part.team_state());
  return start_all([&](std::vector<Future<void>>& sent) {
    for (std::size_t turn = 0; turn < batches.size(); ++turn) {
      const std::size_t server = (world.my_pe() + turn) % batches.size();
      ServerBatch batch = std::move(batches[server]);
      if (batch.keys.empty()) continue;
      sent.push_back(transform(
          world.exec_am_pe(part.servers[server], serve_keys, static_cast<const Handle&>(*this),
                           batch.keys, batch.pushed, pulled != nullptr),
          [to = static_cast<std::byte*>(pulled), row_size,
           origins = std::move(batch.origins)](const Rows& rows) {
            for (std::size_t i = 0; i < origins.size(); ++i)
              std::memcpy(to + origins[i] * row_size, &rows[i * row_size], row_size);
          }));
    }
  });
}

}  // namespace lamellar::detail
