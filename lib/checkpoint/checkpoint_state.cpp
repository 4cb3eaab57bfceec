#include "lib/checkpoint/checkpoint_state.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <lamellar/team.hpp>

#include "lib/collectives/quiescence.hpp"
#include "lib/io/progress.hpp"
#include "lib/io/shared_file.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/hash.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// Calls `work(name, item)` for each, and adds the name to what it throws.
void for_each_item(const Items& items, FunctionRef<void(const std::string&, const Item&)> work) {
  for (const auto& [name, item] : items) {
    try {
      work(name, *item);
    } catch (const std::exception& error) {
      throw Error(fmt::format("{}: {}", in_quotes(name), error.what()));
    }
  }
}

/// What all PEs must have alike under a name.
struct ItemDigest {
  std::uint64_t info;
  std::uint64_t value;
};

void require_match(const ItemInfo& stored, const ItemInfo& own, bool is_empty_handle) {
  if (stored.kind == own.kind && stored.type == own.type &&
      (is_empty_handle || stored.shape == own.shape))
    return;
  throw Error(
      fmt::format("it holds {}, and the program tracks {}", describe(stored), describe(own)));
}

}  // namespace

void CheckpointState::add(std::string_view name, std::unique_ptr<Item> item) {
  check_item_name(name);
  if (!items_.try_emplace(std::string(name), std::move(item)).second)
    throw Error(fmt::format("this Checkpoint tracks {} already", in_quotes(name)));
}

/// Collective. Quiesces, and checks that all PEs track the same.
Manifest CheckpointState::describe_items(bool saves) const {
  const Call call = saves ? Call::checkpoint_save : Call::checkpoint_restore;
  quiesce(world_, call);
  const FileJob job(world_, call, store_->name());
  Manifest manifest;
  std::map<std::string, ItemDigest> own;
  job.step([&] {
    for_each_item(items_, [&](const std::string& name, const Item& item) {
      if (saves && item.is_empty_handle()) throw Error("its handle is empty");
      const ItemInfo& info = (manifest.entries[name].info = item.describe());
      own[name] = {stable_hash(to_bytes(std::pair(info, item.is_empty_handle()))),
                   saves ? item.digest() : 0};
    });
  });
  const auto first = Team(world_).async_broadcast(own, 0).get();
  job.step([&] {
    for_each_item(items_, [&](const std::string& name, const Item& /*item*/) {
      if (!first.contains(name) || first.at(name).info != own[name].info)
        throw Error("PE 0 does not track the same under that name");
      if (first.at(name).value != own[name].value)
        throw Error("PE 0 has another value; use track_local for one of each PE's own");
    });
    for (const auto& [name, digest] : first) {
      if (!own.contains(name)) throw Error(fmt::format("{} is not tracked", in_quotes(name)));
    }
  });
  return manifest;
}

void CheckpointState::measure_items(Manifest& manifest) const {
  std::vector<PartSize> own;
  FileJob(world_, Call::checkpoint_save, store_->name()).step([&] {
    for_each_item(items_, [&](const std::string& /*name*/, const Item& item) {
      own.push_back(item.measure(store_->order()));
    });
  });
  const std::vector<PartSize> all = Team(world_).async_all_gatherv(own).get();
  for (auto size = all.begin(); size != all.end();) {
    for (auto& [name, entry] : manifest.entries) {
      entry.parts.push_back(size->bytes);
      entry.records += size->records;
      entry.is_by_index = size->is_by_index;
      ++size;
    }
  }
}

void CheckpointState::save() {
  Manifest manifest = describe_items(true);
  measure_items(manifest);
  store_->save(std::move(manifest), items_);
}

StoredItem CheckpointState::open_item(const Manifest& manifest, const std::string& name) const {
  const ManifestEntry& entry = manifest.entries.at(name);
  StoredItem stored{entry.info, entry.starts(), entry.records, entry.is_by_index,
                    store_->open(manifest, name)};
  if (entry.info.kind != ItemKind::value) return stored;
  // All PEs want the same bytes, so one reads them.
  std::vector<std::byte> bytes;
  FileJob(world_, Call::checkpoint_restore, store_->name_of(manifest, name)).step([&] {
    if (world_.my_rank != 0) return;
    bytes.resize(stored.starts[1]);
    stored.read(0, bytes);
  });
  stored.read = [all = Team(world_).async_broadcast(bytes, 0).get()](std::uint64_t offset,
                                                                     std::span<std::byte> wanted) {
    std::ranges::copy(std::span(all).subspan(offset, wanted.size()), wanted.begin());
  };
  return stored;
}

bool CheckpointState::restore() {
  constexpr Call call = Call::checkpoint_restore;
  const Manifest tracked = describe_items(false);
  const std::optional<Manifest> committed = store_->committed();
  if (!committed) return false;
  const Manifest& manifest = *committed;
  const Progress progress(world_, "restoring", store_->name(), 0);
  for (const auto& [name, entry] : tracked.entries) {
    if (manifest.entries.contains(name)) continue;
    throw Error(fmt::format("cannot restore {}: it has nothing called {}", store_->name(),
                            in_quotes(name)));
  }
  const auto step_for_each = [&](FunctionRef<void(const std::string&, Item&)> work) {
    for (const auto& each : items_) {
      FileJob(world_, call, store_->name_of(manifest, each.first)).step([&] {
        work(each.first, *each.second);
      });
    }
  };
  step_for_each([&](const std::string& name, const Item& item) {
    require_match(manifest.entries.at(name).info, tracked.entries.at(name).info,
                  item.is_empty_handle());
  });
  std::map<std::string, StoredItem> stored;
  for (const auto& [name, item] : items_) stored.emplace(name, open_item(manifest, name));
  step_for_each([&](const std::string& name, const Item& item) { item.check(stored.at(name)); });
  std::map<std::string, Handle> made;
  for (const auto& [name, item] : items_)
    made[name] = item->is_empty_handle() ? item->make(stored.at(name)) : Handle();

  step_for_each(
      [&](const std::string& name, Item& item) { item.reset(made[name], stored.at(name)); });
  step_for_each([&](const std::string& name, Item& item) { item.load(stored.at(name)); });
  quiesce(world_, call);
  return true;
}

}  // namespace lamellar::detail
