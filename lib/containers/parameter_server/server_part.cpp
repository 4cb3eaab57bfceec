#include "lib/containers/parameter_server/server_part.hpp"

#include <algorithm>
#include <cstring>

#include <lamellar/detail/containers/per_owner.hpp>
#include <lamellar/task.hpp>
#include <lamellar/team.hpp>

#include "lib/containers/array/bucketing.hpp"
#include "lib/containers/fan_out.hpp"

namespace lamellar::detail {
namespace {

ServerPart::Rows serve_keys(const Handle& store, const ServerPart::Keys& keys,
                            const ServerPart::Rows& pushed, ServerPart::Action action) {
  return part_of<ServerPart>(store).serve(keys, pushed, action);
}

/// One server's share of a call.
struct ServerBatch {
  ServerPart::Keys keys;
  ServerPart::Rows pushed;
  std::vector<std::size_t> origins;
};

}  // namespace

ServerPart::ServerPart(std::vector<Pe> server_pes, std::size_t instances, std::uint64_t key_count,
                       std::size_t values_per_key, std::size_t value_size, Update update)
    : servers(std::move(server_pes)),
      key_count(key_count),
      values_per_key(values_per_key),
      row_size(values_per_key * value_size),
      rows_per_page_(std::max<std::size_t>((std::size_t{64} << 10) / row_size, 1)),
      update_(std::move(update)) {
  const std::size_t groups = servers.size() / instances;
  for (std::size_t rank = 0; rank < groups; ++rank) {
    const Slice share = Slice::share(key_count, groups, rank);
    group_ranges.push_back({share.begin, share.end});
    for (std::size_t instance = 0; instance < instances; ++instance)
      range_ends_.push_back(share.begin + Slice::share(share.size(), instances, instance).end);
  }
}

Future<void> ServerPart::start(const Indices& keys, const void* pushed, void* pulled,
                               Action action) {
  PerOwner<ServerBatch> batches(servers.size());
  for_each_block(keys, 0, keys.count, [&](std::size_t position, IndexBlock block) {
    for (const std::uint64_t key : block) {
      ServerBatch& batch = batches[static_cast<std::size_t>(
          std::ranges::upper_bound(range_ends_, key) - range_ends_.begin())];
      batch.keys.push_back(key);
      if (pulled != nullptr) batch.origins.push_back(position);
      if (pushed != nullptr) {
        const std::byte* const row = static_cast<const std::byte*>(pushed) + position * row_size;
        batch.pushed.insert(batch.pushed.end(), row, row + row_size);
      }
      ++position;
    }
  });

  const Team world(team_state());
  const Handle store = hold(this);
  return start_all([&](std::vector<Future<void>>& sent) {
    for (auto& [server, waiting] : std::move(batches).take_from(world.my_pe() % servers.size())) {
      ServerBatch batch = std::move(waiting);
      sent.push_back(transform(
          world.exec_am_pe(servers[server], serve_keys, store, batch.keys, batch.pushed, action),
          [to = static_cast<std::byte*>(pulled), size = row_size,
           origins = std::move(batch.origins)](const Rows& rows) {
            for (std::size_t i = 0; i < origins.size(); ++i)
              std::memcpy(to + origins[i] * size, &rows[i * size], size);
          }));
    }
  });
}

ServerPart::Rows ServerPart::serve(const Keys& keys, const Rows& pushed, Action action) {
  Rows pulled(action == Action::pull ? keys.size() * row_size : 0);
  NoSuspendScope scope;
  scope.hold(lock_);
  lock_.assert_held();
  while (reservation_.is_held && std::ranges::find(keys, lent_key_) != keys.end()) {
    reservation_.is_wanted = true;
    const NoSuspendScope::Pause pause;
    yield();
  }
  for (std::size_t i = 0; i < pushed.size() / row_size; ++i) {
    if (action == Action::assign) {
      std::memcpy(row_for(keys[i]), &pushed[i * row_size], row_size);
    } else {
      update_(row_for(keys[i]), &pushed[i * row_size], values_per_key);
    }
  }
  for (std::size_t i = 0; i < pulled.size() / row_size; ++i) {
    if (const auto* const row = rows_.find(keys[i], KeyHash{}(keys[i])))
      std::memcpy(&pulled[i * row_size], row->value, row_size);
  }
  return pulled;
}

std::size_t ServerPart::size() {
  const ScopedLock lock(lock_);
  return keys_.size();
}

void ServerPart::clear() {
  Table rows;
  Keys keys;
  std::vector<Rows> pages;
  const ScopedLock lock(lock_);
  rows_.swap(rows);
  keys_.swap(keys);
  pages_.swap(pages);
}

void ServerPart::visit_at(std::size_t place, NoSuspendScope& scope,
                          FunctionRef<void(std::uint64_t, void*)> visit) {
  scope.hold(lock_);
  lock_.assert_held();
  visit(keys_[place], row_at(place));
}

void ServerPart::lend(std::size_t place, FunctionRef<void(std::uint64_t, void*)> body) {
  NoSuspendScope scope(NoSuspendScope::Allows::waits, "the callable of a for_each", &reservation_);
  scope.hold(lock_);
  lock_.assert_held();
  reservation_.is_wanted = false;
  lent_key_ = keys_[place];
  body(lent_key_, row_at(place));
}

std::byte* ServerPart::row_at(std::size_t place) {
  return &pages_[place / rows_per_page_][place % rows_per_page_ * row_size];
}

std::byte* ServerPart::row_for(std::uint64_t key) {
  const std::uint64_t hash = KeyHash{}(key);
  if (const auto* const row = rows_.find(key, hash)) return row->value;
  const std::size_t place = keys_.size();
  if (place == pages_.size() * rows_per_page_) pages_.emplace_back(rows_per_page_ * row_size);
  if (rows_.room() == 0) rows_.grow();  // first, so that a failure leaves no key without a row
  keys_.push_back(key);
  return rows_.add(key, hash, row_at(place)).value;
}

}  // namespace lamellar::detail
