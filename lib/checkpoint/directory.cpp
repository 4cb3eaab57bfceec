#include "lib/checkpoint/directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/bootstrap/supervisor.hpp"
#include "lib/io/shared_file.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* lock_name = ".lamellar-lock";
constexpr const char* list_name = ".files";
constexpr const char* draft_name = ".manifest";

/// Who holds the lock, as the lock's file says.
struct LockHolder {
  static LockHolder this_process() {
    const Supervisor* const supervisor = Supervisor::of_this_process();
    return {host_name(), getpid(), supervisor != nullptr ? supervisor->attempt.job : "-",
            supervisor != nullptr ? supervisor->attempt.restarts : 0};
  }

  static LockHolder parse(const std::string& text) {
    LockHolder holder;
    std::istringstream(text) >> holder.host >> holder.process >> holder.job >> holder.restarts;
    return holder;
  }

  std::string host;
  pid_t process = 0;
  std::string job;
  std::size_t restarts = 0;
};

std::string read_lock(const UniqueFd& file) {
  std::string text(512, '\0');
  text.resize(read_up_to(file.get(), std::as_writable_bytes(std::span(text)), 0));
  return text;
}

void write_file(const UniqueFd& file, std::string_view text) {
  begin_file(file, text, text.size());
}

void remove_save(const fs::path& directory) {
  std::ifstream list(directory / list_name);
  bool is_clear = true;
  // A last line with no end may be only the start of a name.
  for (std::string name; std::getline(list, name) && !list.eof();) {
    if (name.find('/') == std::string::npos)
      is_clear &= unlink((directory / name).c_str()) == 0 || errno == ENOENT;
  }
  list.close();  // NFS would keep it under another name
  if (is_clear) unlink((directory / list_name).c_str());
  rmdir(directory.c_str());
}

UniqueFd open_lock(const fs::path& directory) {
  return UniqueFd(
      open((directory / lock_name).c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
}

}  // namespace

CheckpointDirectory::CheckpointDirectory(fs::path path) : path_(std::move(path)) {
  if (std::error_code error; !fs::create_directories(path_, error) && error)
    throw Error(error.message());
  // A restore may go without the lock where it cannot be written. A save tries again, and fails.
  if (access(path_.c_str(), W_OK) != 0) return;
  if (open_lock(path_) || (errno != EACCES && errno != EDQUOT && errno != ENOSPC)) lock();
}

void CheckpointDirectory::lock() {
  const fs::path name = path_ / lock_name;
  const LockHolder own = LockHolder::this_process();
  UniqueFd file = open_lock(path_);
  if (!file)
    throw Error(fmt::format("{}: {}", name.string(), std::generic_category().message(errno)));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) {
      log(LogLevel::warn,
          fmt::format("the file system of {} has no locks, so nothing keeps a second "
                      "job from using that checkpoint",
                      path_.string()));
    } else {
      if (errno != EWOULDBLOCK) or_throw(-1);
      const LockHolder holder = LockHolder::parse(read_lock(file));
      if (holder.job != own.job || holder.restarts >= own.restarts) {
        throw Error(
            fmt::format("another job or Checkpoint is using it (process {} on {}); if that host "
                        "has failed, remove {}",
                        holder.process, in_quotes(holder.host), name.string()));
      }
      // An earlier attempt has it, on a host that was lost. It checks for this before it commits.
      or_throw(unlink(name.c_str()));
      return lock();
    }
  }
  try {
    write_file(file, fmt::format("{} {} {} {} {}\n", own.host, own.process, own.job, own.restarts,
                                 random_token()));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a full disk must not stop a restore
  }
  lock_text_ = read_lock(file);
  lock_ = std::move(file);
  close_on_fork_.emplace(lock_.get());
  // So a holder that stalled just before its commit cannot make it now.
  for (const std::string& save : saves()) unlink((path_ / save / draft_name).c_str());
}

void CheckpointDirectory::require_lock() const {
  // Opened, as only that makes an NFS client ask its server. Closing it keeps the lock. The text
  // also shows a job that got past the lock, as it may where locks are local to each host.
  const UniqueFd again(open((path_ / lock_name).c_str(), O_RDONLY | O_CLOEXEC));
  if (!again || read_lock(again) != lock_text_)
    throw Error(fmt::format("its {} has been removed, or taken by another job", lock_name));
}

std::vector<std::string> CheckpointDirectory::saves() const {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (number_of_save(entry.path().filename().string()) != 0 && !entry.is_symlink())
      names.push_back(entry.path().filename());
  }
  return names;
}

std::optional<Manifest> CheckpointDirectory::read_manifest() const {
  const fs::path name = path_ / manifest_name;
  const std::vector<std::string> found_saves = saves();  // first, for NFS to forget absent names
  if (const UniqueFd found(open(name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
      !found && errno == ENOENT) {
    // Only a commit raises the number.
    for (const std::string& save : found_saves) {
      if (number_of_save(save) > 1)
        throw Error(fmt::format("it is missing, though {} is there", save));
    }
    return {};
  }
  const InputFile file(name);
  if (file.size > manifest_limit) throw Error("it is too large for the manifest of a checkpoint");
  std::string text(file.size, '\0');
  read_exactly(file.fd.get(), std::as_writable_bytes(std::span(text)), 0);
  return parse_manifest(text);
}

std::string CheckpointDirectory::begin_save(const std::optional<Manifest>& last,
                                            std::vector<std::string> files) {
  if (!lock_) lock();
  require_lock();
  remove_other_saves();
  std::string name = new_save_directory(last ? number_of_save(last->directory) + 1 : 1);
  or_throw(mkdir((path_ / name).c_str(), 0777));
  files.emplace_back(draft_name);
  write_file(create_file(path_ / name / list_name), fmt::format("{}\n", fmt::join(files, "\n")));
  return name;
}

void CheckpointDirectory::commit(const Manifest& manifest) const {
  const fs::path save = path_ / manifest.directory;
  const std::string text = format_manifest(manifest);
  if (text.size() > manifest_limit) throw Error("it has too many items for so many PEs");
  static_cast<void>(parse_manifest(text));  // one that cannot be read must not replace the last
  write_file(create_file(save / draft_name), text);
  sync_directory(save);
  sync_directory(path_);
  require_lock();
  or_throw(std::rename((save / draft_name).c_str(), (path_ / manifest_name).c_str()));
  sync_directory(path_);
}

void CheckpointDirectory::remove_other_saves() const noexcept {
  try {
    const std::vector<std::string> names = saves();
    require_lock();
    const std::optional<Manifest> last = read_manifest();
    for (const std::string& name : names) {
      if (!last || name != last->directory) remove_save(path_ / name);
    }
  } catch (const std::exception& error) {
    log(LogLevel::info, fmt::format("old saves stay in {}: {}", path_.string(), error.what()));
  }
}

}  // namespace lamellar::detail
