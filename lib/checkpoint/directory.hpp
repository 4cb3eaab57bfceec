#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/checkpoint/manifest.hpp"
#include "lib/support/forks.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

/// What PE 0 alone does in a checkpoint's directory. Each save has a directory of its own in it,
/// which begins with a list of its files, so that nothing else is ever removed. One rename commits.
class CheckpointDirectory {
 public:
  static constexpr const char* manifest_name = "manifest.json";

  /// Makes it, and locks it if it can be written. Throws Error with the reason, as all calls do.
  explicit CheckpointDirectory(std::filesystem::path path);

  [[nodiscard]] std::optional<Manifest> read_manifest() const;

  /// Removes what failed saves have left, and makes a directory for those files. Gives its name.
  [[nodiscard]] std::string begin_save(const std::optional<Manifest>& last,
                                       std::vector<std::string> files);
  void commit(const Manifest& manifest) const;

  /// Removes every save but the one that the manifest names. What cannot be removed is left.
  void remove_other_saves() const noexcept;

 private:
  void lock();
  void require_lock() const;
  [[nodiscard]] std::vector<std::string> saves() const;

  const std::filesystem::path path_;
  UniqueFd lock_;
  std::string lock_text_;
  std::optional<CloseOnFork> close_on_fork_;
};

}  // namespace lamellar::detail
