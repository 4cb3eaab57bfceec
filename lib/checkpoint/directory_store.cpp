// A checkpoint in files: one for each item, of which every PE writes and reads a run.
#include <libdeflate.h>
#include <zlib.h>

#include <fmt/format.h>

#include <lamellar/team.hpp>

#include "lib/checkpoint/directory.hpp"
#include "lib/checkpoint/store.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/io/progress.hpp"
#include "lib/io/shared_file.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

/// The CRC-32 of a run of a file. Those of the runs give the file's, however it is divided.
struct RunChecksum {
  // Several times as fast as zlib's, which alone can join them.
  void add(std::span<const std::byte> bytes) {
    if (!bytes.empty()) crc = libdeflate_crc32(crc, bytes.data(), bytes.size());
    size += bytes.size();
  }

  /// Collective.
  [[nodiscard]] std::uint32_t of_all(TeamState& world, Call call) const {
    const auto join = [](RunChecksum first, RunChecksum second) {
      const auto both = crc32_combine(first.crc, second.crc, static_cast<z_off_t>(second.size));
      return RunChecksum{static_cast<std::uint32_t>(both), first.size + second.size};
    };
    return all_reduce_now(world, *this, join, call).crc;
  }

  std::uint32_t crc = 0;
  std::uint64_t size = 0;
};

/// Opens a file only on the PEs that read it.
class LazyFile {
 public:
  LazyFile(fs::path path, std::uint64_t size) : path_(std::move(path)), size_(size) {}

  int fd() {
    if (file_) return file_->fd.get();
    const InputFile& file = file_.emplace(path_);
    if (file.size != size_) {
      throw Error(fmt::format("it {}: it has {} bytes, and the manifest says {}",
                              file.size < size_ ? "is cut short" : "has been altered", file.size,
                              size_));
    }
    return file.fd.get();
  }

 private:
  fs::path path_;
  std::uint64_t size_;
  std::optional<InputFile> file_;
};

class DirectoryStore final : public CheckpointStore {
 public:
  DirectoryStore(TeamState& world, const fs::path& directory) : world_(world) {
    const std::string first = Team(world).async_broadcast(directory.string(), 0).get();
    FileJob(world, Call::make_checkpoint, "the checkpoint " + first).step([&] {
      if (first.empty()) throw Error("the name of its directory is empty");
      if (first != directory.string()) throw Error("not all PEs gave that directory");
      shown_ = directory;
      path_ = fs::absolute(directory);
      if (world.my_rank == 0) directory_.emplace(path_);
    });
  }

  [[nodiscard]] ElementOrder order() const noexcept override { return ElementOrder::by_index; }
  [[nodiscard]] std::string name() const override {
    return shown_ / CheckpointDirectory::manifest_name;
  }
  [[nodiscard]] std::string name_of(const Manifest& manifest,
                                    const std::string& item) const override {
    return shown_ / file_of(manifest, item);
  }

  void save(Manifest manifest, const Items& items) override {
    std::uint64_t own_bytes = 0;
    for (const auto& [name, entry] : manifest.entries) own_bytes += entry.parts[world_.my_rank];
    Progress progress(world_, "saving", shown_.native(), own_bytes);
    try {
      begin(manifest, items);
      for (const auto& [name, item] : items) write(manifest, name, *item, progress);
      on_first_pe(Call::checkpoint_save, name(), [&](CheckpointDirectory& directory) {
        directory.commit(manifest);
        directory.remove_other_saves();
      });
    } catch (const CollectiveMismatch&) {
      throw;
    } catch (const Error&) {
      if (directory_) directory_->remove_other_saves();
      // No PE goes on, or ends the job, before the space is free again.
      barrier(world_, {.call = Call::checkpoint_save});
      throw;
    }
  }

  std::optional<Manifest> committed() override {
    std::optional<Manifest> manifest;
    on_first_pe(Call::checkpoint_restore, name(),
                [&](CheckpointDirectory& directory) { manifest = directory.read_manifest(); });
    return Team(world_).async_broadcast(manifest, 0).get();
  }

  Read open(const Manifest& manifest, const std::string& item) override {
    constexpr Call call = Call::checkpoint_restore;
    constexpr std::uint64_t least_share = std::uint64_t{1} << 20;
    const ManifestEntry& entry = manifest.entries.at(item);
    const std::uint64_t size = entry.header + entry.starts().back();
    const auto file = std::make_shared<LazyFile>(path_ / file_of(manifest, item), size);
    const std::size_t readers = std::clamp<std::size_t>(size / least_share, 1, world_.size);
    const FileJob job(world_, call, name_of(manifest, item));
    RunChecksum own;
    job.step([&] {
      // A PE that cannot see the file must say so before anything has changed.
      if (entry.info.kind == ItemKind::value && world_.my_rank >= readers) return;
      const int fd = file->fd();
      if (world_.my_rank >= readers) return;
      for_each_chunk(Slice::share(size, readers, world_.my_rank), 1,
                     [&](View run, std::span<std::byte> memory) {
                       read_exactly(fd, memory, run.begin);
                       own.add(memory);
                     });
    });
    if (own.of_all(world_, call) != entry.crc32)
      job.step([] { throw Error("it has been altered: its checksum is wrong"); });
    return [file, header = entry.header](std::uint64_t offset, std::span<std::byte> bytes) {
      if (!bytes.empty()) read_exactly(file->fd(), bytes, header + offset);
    };
  }

 private:
  static fs::path file_of(const Manifest& manifest, const std::string& item) {
    return fs::path(manifest.directory) / file_name_of(item, manifest.entries.at(item).info.kind);
  }

  void on_first_pe(Call call, const std::string& file,
                   FunctionRef<void(CheckpointDirectory&)> work) {
    FileJob(world_, call, file).step([&] {
      if (directory_) work(*directory_);
    });
  }

  /// Gives the manifest its directory, in which each file has its header and its size.
  void begin(Manifest& manifest, const Items& items) {
    on_first_pe(Call::checkpoint_save, name(), [&](CheckpointDirectory& directory) {
      std::vector<std::string> files;
      for (const auto& [item, entry] : manifest.entries)
        files.push_back(file_name_of(item, entry.info.kind));
      manifest.directory = directory.begin_save(directory.read_manifest(), std::move(files));
    });
    manifest.directory = Team(world_).async_broadcast(manifest.directory, 0).get();
    for (const auto& each : items) {
      const std::string header = each.second->file_header();
      ManifestEntry& entry = manifest.entries.at(each.first);
      entry.header = header.size();
      on_first_pe(Call::checkpoint_save, name_of(manifest, each.first), [&](CheckpointDirectory&) {
        begin_file(create_file(path_ / file_of(manifest, each.first)), header,
                   header.size() + entry.starts().back());
      });
    }
  }

  void write(Manifest& manifest, const std::string& name, const Item& item, Progress& progress) {
    ManifestEntry& entry = manifest.entries.at(name);
    RunChecksum own;
    FileJob(world_, Call::checkpoint_save, name_of(manifest, name)).step([&] {
      const std::string header = world_.my_rank == 0 ? item.file_header() : "";
      own.add(std::as_bytes(std::span(header)));
      const std::uint64_t size = entry.parts[world_.my_rank];
      if (size == 0) return;
      const std::uint64_t begin = entry.header + entry.starts()[world_.my_rank];
      check_size_limit(begin + size);
      const RunWriter run(path_ / file_of(manifest, name), begin, begin + size);
      write_part(item, size, [&](std::span<const std::byte> bytes, std::uint64_t offset) {
        own.add(bytes);
        run.write(bytes, begin + offset);
        progress.advance(bytes.size());
      });
      run.finish();
    });
    entry.crc32 = own.of_all(world_, Call::checkpoint_save);
  }

  TeamState& world_;
  fs::path shown_;
  fs::path path_;                                 // which stays if the program changes directory
  std::optional<CheckpointDirectory> directory_;  // on PE 0
};

}  // namespace

std::unique_ptr<CheckpointStore> open_directory_store(TeamState& world, const fs::path& directory) {
  barrier(world, {.call = Call::make_checkpoint});
  return std::make_unique<DirectoryStore>(world, directory);
}

}  // namespace lamellar::detail
