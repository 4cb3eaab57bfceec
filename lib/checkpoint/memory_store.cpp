// A checkpoint in memory. Each PE writes its parts of all items into one file, a PE of another host
// copies that, and the keepers get both. A save is committed on any host only once all have theirs,
// so the highest number that a surviving keeper has committed names a save that was whole.
#include <sys/stat.h>

#include <algorithm>

#include <fmt/format.h>

#include <lamellar/team.hpp>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/supervisor.hpp"
#include "lib/checkpoint/keeper.hpp"
#include "lib/checkpoint/remote_file.hpp"
#include "lib/checkpoint/store.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/io/shared_file.hpp"
#include "lib/memory/resource_limits.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/hash.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// Every keeper has the manifest, under this in place of a PE.
constexpr std::uint64_t manifest_part = ~std::uint64_t{0};

using PartFiles = std::map<std::uint64_t, UniqueFd>;

struct KeeperPlace {
  std::uint64_t host;
  std::uint64_t keeper;
};

/// The PEs whose files `me` copies: its share of the host before its own. If all are on one host,
/// each launcher counts as one.
std::vector<Pe> copied_by(Pe me, const std::vector<KeeperPlace>& places) {
  const bool has_hosts = std::ranges::any_of(
      places, [&](const KeeperPlace& place) { return place.host != places.front().host; });
  const auto domain_of = [&](Pe pe) { return has_hosts ? places[pe].host : places[pe].keeper; };
  std::map<std::uint64_t, std::size_t> numbers;
  std::vector<std::vector<Pe>> domains;
  for (Pe pe = 0; pe < places.size(); ++pe) {
    const auto [found, is_new] = numbers.try_emplace(domain_of(pe), domains.size());
    (is_new ? domains.emplace_back() : domains[found->second]).push_back(pe);
  }
  const std::size_t own = numbers[domain_of(me)];
  const std::vector<Pe>& before = domains[(own + domains.size() - 1) % domains.size()];
  std::vector<Pe> sources;
  for (std::size_t i = 0; domains.size() > 1 && i < before.size(); ++i) {
    if (domains[own][i % domains[own].size()] == me) sources.push_back(before[i]);
  }
  return sources;
}

/// Where an item begins in a PE's file, or for no item where the file ends.
std::uint64_t offset_in_part(const Manifest& manifest, Pe part, const std::string& item = {}) {
  std::uint64_t offset = 0;
  for (const auto& [name, entry] : manifest.entries) {
    if (name == item) break;
    offset += entry.parts[part];
  }
  return offset;
}

struct stat status_of(const UniqueFd& file) {
  struct stat status{};
  or_throw(fstat(file.get(), &status));
  return status;
}

class MemoryStore final : public CheckpointStore {
 public:
  MemoryStore(TeamState& world, std::string_view name)
      : world_(world), name_(name), keeper_(name_) {
    const std::string first = Team(world).async_broadcast(name_, 0).get();
    FileJob(world, Call::make_checkpoint, "a checkpoint in memory").step([&] {
      check_item_name(name_);
      if (first != name_) throw Error("not all PEs gave the same name");
    });
    const Supervisor* const supervisor = Supervisor::of_this_process();
    const bool outlives = supervisor != nullptr && supervisor->attempt.max_restarts != 0;
    const KeeperPlace own{stable_hash(host_name()),
                          outlives ? supervisor->attempt.launcher : world.my_rank};
    places_ = Team(world).async_all_gather(own).get();
    for (Pe pe = 0; pe < world.size; ++pe) {
      if (places_[pe].keeper == own.keeper) at_keeper_.push_back(pe);
    }
    if (outlives) {
      copied_ = copied_by(world.my_rank, places_);
      least_save_ += supervisor->attempt.restarts << 32;
    }
  }

  [[nodiscard]] ElementOrder order() const noexcept override { return ElementOrder::any; }
  [[nodiscard]] std::string name() const override {
    return fmt::format("the checkpoint {} in memory", in_quotes(name_));
  }
  [[nodiscard]] std::string name_of(const Manifest& /*manifest*/,
                                    const std::string& item) const override {
    return fmt::format("{} of {}", in_quotes(item), name());
  }

  void save(Manifest manifest, const Items& items) override {
    const FileJob job(world_, Call::checkpoint_save, name());
    const std::uint64_t number = std::max(settle(job, Call::checkpoint_save) + 1, least_save_);
    const std::vector<int> sources = make_room(job, manifest);
    job.step([&] {
      const int file = spare_[world_.my_rank].get();
      for (const auto& [name, item] : items) {
        const std::uint64_t begin = offset_in_part(manifest, world_.my_rank, name);
        write_part(*item, manifest.entries.at(name).parts[world_.my_rank],
                   [&](auto bytes, std::uint64_t at) { write_all(file, bytes, begin + at); });
      }
    });
    job.step([&] {
      for (const Pe pe : copied_) {
        RemoteFile{pe, sources[pe]}.for_each_piece(
            world_, {0, offset_in_part(manifest, pe)},
            [&](auto bytes, std::uint64_t at) { write_all(spare_[pe].get(), bytes, at); });
      }
      for (const auto& [part, file] : spare_) keeper_.keep(number, part, file);
      if (!leads_keeper()) return;
      const UniqueFd file = make_memory_file("lamellar-manifest");
      const std::string bytes = to_bytes(manifest);
      write_all(file.get(), std::as_bytes(std::span(bytes)), 0);
      keeper_.keep(number, manifest_part, file);
    });
    std::swap(current_, spare_);
    job.step([&] {
      if (leads_keeper()) keeper_.commit(number);
    });
  }

  std::optional<Manifest> committed() override {
    const FileJob job(world_, Call::checkpoint_restore, name());
    const std::uint64_t number = settle(job, Call::checkpoint_restore);
    if (number == 0) return {};
    Manifest manifest;
    job.step([&] {
      const UniqueFd file = keeper_.fetch(number, manifest_part);
      std::string bytes(static_cast<std::size_t>(status_of(file).st_size), '\0');
      read_exactly(file.get(), std::as_writable_bytes(std::span(bytes)), 0);
      manifest = from_bytes<Manifest>(bytes);
      for (const std::uint64_t part : keeper_.committed().parts) {
        if (part != manifest_part && reader_of(part) == world_.my_rank)
          opened_.own.emplace(part, keeper_.fetch(number, part));
      }
    });
    find_holders(opened_);
    job.step([&] { require_all_parts(manifest, opened_); });
    return manifest;
  }

  Read open(const Manifest& manifest, const std::string& item) override {
    const std::vector<std::uint64_t> starts = manifest.entries.at(item).starts();
    std::vector<std::uint64_t> offsets(starts.size() - 1);
    for (Pe part = 0; part < offsets.size(); ++part)
      offsets[part] = offset_in_part(manifest, part, item);
    return [this, starts, offsets](std::uint64_t at, std::span<std::byte> bytes) {
      while (!bytes.empty()) {
        const auto part =
            static_cast<Pe>(std::ranges::upper_bound(starts, at) - starts.begin() - 1);
        const std::size_t size = std::min<std::uint64_t>(bytes.size(), starts[part + 1] - at);
        opened_.holders.at(part).read(world_, offsets[part] + at - starts[part], bytes.first(size));
        bytes = bytes.subspan(size);
        at += size;
      }
    };
  }

 private:
  struct Opened {
    PartFiles own;
    std::map<std::uint64_t, RemoteFile> holders;
  };

  [[nodiscard]] bool leads_keeper() const { return at_keeper_.front() == world_.my_rank; }

  /// Which of this keeper's PEs serves a part: the one with the writer's rank, if it is here.
  [[nodiscard]] Pe reader_of(std::uint64_t part) const {
    return std::ranges::binary_search(at_keeper_, part) ? part
                                                        : at_keeper_[part % at_keeper_.size()];
  }

  /// Collective. Gives the last save that any keeper has committed, which all then have.
  std::uint64_t settle(const FileJob& job, Call call) {
    opened_ = {};
    std::uint64_t number = 0;
    job.step([&] { number = leads_keeper() ? keeper_.committed().save : 0; });
    number = all_reduce_now(world_, number, op::max, call);
    job.step([&] {
      if (leads_keeper()) keeper_.commit(number);
    });
    return number;
  }

  /// Collective. Sizes the files that this PE writes, and gives every PE's own descriptor.
  std::vector<int> make_room(const FileJob& job, const Manifest& manifest) {
    struct Need {
      std::int64_t fd;
      std::uint64_t new_bytes;
    };
    Need own{};
    job.step([&] {
      std::vector<Pe> parts = copied_;
      parts.push_back(world_.my_rank);
      for (const Pe part : parts) {
        UniqueFd& file = spare_[part];
        if (!file) file = make_memory_file("lamellar-checkpoint");
        const std::uint64_t size = offset_in_part(manifest, part);
        grow_memory_file(file.get(), size);
        own.new_bytes +=
            size - std::min(size, static_cast<std::uint64_t>(status_of(file).st_blocks) * 512);
      }
      own.fd = spare_[world_.my_rank].get();
    });
    std::vector<int> fds;
    std::uint64_t on_host = 0;
    for (const Need& need : Team(world_).async_all_gather(own).get()) {
      if (places_[fds.size()].host == places_[world_.my_rank].host) on_host += need.new_bytes;
      fds.push_back(static_cast<int>(need.fd));
    }
    // A memory file never refuses a write; the kernel would kill some process instead.
    job.step([&] {
      if (own.new_bytes == 0) return;
      for (const MemoryRoom& room : memory_room()) {
        if (room.bytes >= on_host) continue;
        throw OutOfMemory(
            fmt::format("it needs {} more bytes on this host, which has {}", on_host, room.bytes));
      }
    });
    return fds;
  }

  /// Collective. Of two holders it takes the nearer.
  void find_holders(Opened& opened) const {
    struct Held {
      std::uint64_t part;
      RemoteFile file;
    };
    std::vector<Held> own;
    for (const auto& [part, file] : opened.own) own.push_back({part, {world_.my_rank, file.get()}});
    const auto distance = [&](const RemoteFile& file) {
      return file.pe == world_.my_rank                               ? 0
             : places_[file.pe].host == places_[world_.my_rank].host ? 1
                                                                     : 2;
    };
    for (const Held& held : Team(world_).async_all_gatherv(own).get()) {
      RemoteFile& best = opened.holders.try_emplace(held.part, held.file).first->second;
      if (distance(held.file) < distance(best)) best = held.file;
    }
  }

  static void require_all_parts(const Manifest& manifest, const Opened& opened) {
    std::vector<Pe> lost;
    const std::size_t parts =
        manifest.entries.empty() ? 0 : manifest.entries.begin()->second.parts.size();
    for (Pe part = 0; part < parts; ++part) {
      if (!opened.holders.contains(part)) lost.push_back(part);
    }
    if (lost.empty()) return;
    throw Error(fmt::format("both copies of what {} saved have been lost with their hosts",
                            name_pes(lost)));
  }

  TeamState& world_;
  const std::string name_;
  const KeeperClient keeper_;
  std::vector<KeeperPlace> places_;
  std::vector<Pe> at_keeper_;  // the PEs that share this one's keeper
  std::vector<Pe> copied_;
  std::uint64_t least_save_ = 1;  // above any that an earlier attempt began
  // The files of the last save, and those of the one before. The next writes over these, which
  // takes a fraction of the time that new pages do.
  PartFiles current_;
  PartFiles spare_;
  Opened opened_;  // by the last restore
};

}  // namespace

std::unique_ptr<CheckpointStore> open_memory_store(TeamState& world, std::string_view name) {
  barrier(world, {.type = 1, .call = Call::make_checkpoint});
  return std::make_unique<MemoryStore>(world, name);
}

}  // namespace lamellar::detail
