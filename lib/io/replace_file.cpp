#include "lib/io/replace_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/agreement.hpp"
#include "lib/collectives/barrier.hpp"
#include "lib/io/progress.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

/// Where the new file is to go, past any symbolic link, and where it is written first.
struct Destination {
  std::string target;
  std::string temporary;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(target, temporary);
  }
};

void begin_beside(Destination& destination, const fs::path& path, std::string_view header,
                  std::uint64_t size) {
  destination.target = fs::weakly_canonical(fs::absolute(path));
  struct stat old{};
  const bool replaces = stat(destination.target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) throw Error("it is not a regular file");
  if (replaces) or_throw(access(destination.target.c_str(), W_OK));
  const std::string name =
      fs::path(destination.target)
          .replace_filename(".lamellar-" + random_token().substr(0, 12) + ".tmp");
  const UniqueFd file = create_file(name);
  destination.temporary = name;
  if (replaces) or_throw(fchmod(file.get(), (old.st_mode & 0777) | S_IWUSR));
  begin_file(file, header, size);
}

void write_run(const std::string& path, Slice own, Progress& progress,
               FunctionRef<void(ByteWriter)> write) {
  const RunWriter run(path, own.begin, own.end);
  write([&](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const auto some = bytes.first(std::min(bytes.size(), usual_chunk_bytes));
      run.write(some, own.begin);
      own.begin += some.size();
      bytes = bytes.subspan(some.size());
      progress.advance(some.size());
    }
  });
  if (own.begin != own.end) throw Error("its contents changed while it was being written");
  run.finish();
}

}  // namespace

void replace_file(TeamState& team, Call call, const fs::path& path, std::string_view header,
                  std::uint64_t size, Slice own, FunctionRef<void(ByteWriter)> write) {
  const bool leads = team.my_rank == 0;
  const FileJob job(team, call, path);
  Progress progress(team, "saving", path.native(), own.size());
  Destination destination;
  try {
    job.step([&] { check_size_limit(size); });
    job.step([&] {
      if (leads) begin_beside(destination, path, header, size);
    });
    destination = Team(team).async_broadcast(destination, 0).get();
    job.step([&] { write_run(destination.temporary, own, progress, write); });
    job.step([&] {
      if (!leads) return;
      or_throw(std::rename(destination.temporary.c_str(), destination.target.c_str()));
      sync_directory(fs::path(destination.target).parent_path());
    });
  } catch (const CollectiveMismatch&) {
    if (leads) unlink(destination.temporary.c_str());
    throw;
  } catch (const Error&) {
    if (leads) unlink(destination.temporary.c_str());
    // No member goes on, or ends the job, before that is gone.
    barrier(team, {.call = call});
    throw;
  }
}

void replace_text_file(TeamState& team, Call call, const fs::path& path,
                       FunctionRef<void(TextSink)> produce) {
  // The first member's path is the one that counts.
  const fs::path target = Team(team).async_broadcast(path.native(), 0).get();
  std::optional<std::string> compressed;
  std::uint64_t size = 0;
  FileJob(team, call, target).step([&] {
    Progress progress(team, "preparing", target.native(), 0);
    if (!names_compressed_file(target))
      return produce([&](std::string_view text) { size += text.size(); });
    compressed = compress_for(target, [&](TextSink sink) {
      produce([&](std::string_view text) {
        sink(text);
        progress.advance(text.size());
      });
    });
    size = compressed->size();
  });
  const std::uint64_t begin = Team(team).async_exclusive_scan(size, op::sum, 0).get();
  const std::uint64_t total = all_reduce_now(team, size, op::sum, call);
  replace_file(team, call, target, {}, total, {begin, begin + size}, [&](ByteWriter write) {
    const auto write_text = [&](std::string_view text) { write(std::as_bytes(std::span(text))); };
    if (compressed) return write_text(*compressed);
    produce(write_text);
  });
}

}  // namespace lamellar::detail
