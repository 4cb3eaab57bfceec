#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <lamellar/detail/checkpoint/tracking.hpp>
#include <lamellar/world.hpp>

namespace lamellar {

namespace detail {
class CheckpointState;
}

/// Saves containers and values by name, all or nothing, so that a later job or a restart of this
/// one can go on from them, on any number of PEs. It must not outlive the World.
///
/// `save` and `restore` are collective, and are called from `main`. If one fails, every PE throws
/// the same Error, which names the file or the item and the cause.
class LAMELLAR_EXPORT Checkpoint {
  using Where = detail::Where;

 public:
  /// Collective. Keeps it in a directory that all PEs see, which is made if need be. Throws Error
  /// while another Checkpoint, of any job, uses that directory.
  Checkpoint(const World& world, const std::filesystem::path& directory);

  /// Collective. Keeps it with the launchers under `lamellar-run --max-restarts`, with a copy on
  /// another host if there is one, and otherwise in this process. It ends with the job.
  [[nodiscard]] static Checkpoint in_memory(const World& world, std::string_view name);

  Checkpoint(Checkpoint&&) noexcept;
  Checkpoint& operator=(Checkpoint&&) noexcept;
  ~Checkpoint();

  /// Local, but every PE tracks the same names. Keeps a reference to a container of the world, or
  /// to a value that travels and is the same on all PEs. Throws Error for a name that is taken.
  template <class T>
  void track(std::string_view name, T& tracked) {
    add(name, detail::item_for(*world_, tracked));
  }

  /// The same for a value of each PE's own, which only the same number of PEs can restore.
  template <class T>
  void track_local(std::string_view name, T& value) {
    add(name, detail::value_item(*world_, detail::ItemKind::local, value));
  }

  /// @cond
  // A temporary would be gone before it is saved.
  template <class T>
  void track(std::string_view, const T&&) = delete;
  template <class T>
  void track_local(std::string_view, const T&&) = delete;
  /// @endcond

  /// Quiesces, writes all that is tracked, and commits it. Until then the last save stands.
  void save(Where where = Where::current());

  /// Quiesces, and gives false if nothing was ever committed. Otherwise it replaces the contents of
  /// all that is tracked, and makes a container for each empty handle. A checkpoint that is
  /// damaged, lacks a name or has another type or size changes nothing.
  bool restore(Where where = Where::current());

 private:
  Checkpoint(detail::TeamState& world, std::unique_ptr<detail::CheckpointState> state);

  [[nodiscard]] detail::CheckpointState& state() const;
  void add(std::string_view name, std::unique_ptr<detail::Item> item);

  detail::TeamState* world_;
  std::unique_ptr<detail::CheckpointState> state_;
};

}  // namespace lamellar
