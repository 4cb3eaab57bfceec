#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/handle.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

struct TeamState;
class Registry;

struct Reader;

/// Where an object has parts, and so where its handles can go.
enum class ObjectScope : std::uint8_t {
  members,   ///< A part on each member of its team, and no handle elsewhere.
  team,      ///< It is a team. Other PEs that get a handle hold a proxy.
  one_sided  ///< A part on the PE that made it, and proxies elsewhere.
};

/// A service that some objects have, with a protocol of its own between their parts.
class ObjectService {
 public:
  enum class Id : std::uint8_t { lock, backlog, window };

  ObjectService() = default;
  ObjectService(const ObjectService&) = delete;
  ObjectService& operator=(const ObjectService&) = delete;
  virtual ~ObjectService() = default;

  /// Runs in a poller, on any thread and beside other calls. It must not wait.
  virtual void on_control_message(Pe source, Reader& in) = 0;

  /// No control message will come again, and the runtime may be gone before the object is.
  virtual void retire() noexcept {}
};

/// One PE's part of a distributed object, with its share of the count that spans all PEs.
class LAMELLAR_EXPORT Object : public RefCounted {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  [[nodiscard]] TeamState& team_state() const noexcept { return *team_state_; }
  [[nodiscard]] Registry& registry() const noexcept { return *registry_; }

  [[nodiscard]] std::unique_ptr<ObjectService>& service(ObjectService::Id id) noexcept {
    return services_[static_cast<std::size_t>(id)];
  }

  void check_receiver(Pe pe) const final;
  [[nodiscard]] bool may_go_to_all_of(const TeamState& team) const noexcept final;

  /// How it is held here, at one moment.
  struct Holders {
    std::uint64_t handles;
    std::uint64_t pins;      ///< Of messages, of transfers, and of PEs that owe it to this one.
    std::uint64_t arrivals;  ///< Batches that have ever brought it.
  };
  [[nodiscard]] Holders holders() const noexcept;

  /// Set while a conversion counts its holders, so that no weak handle adds one unseen.
  std::atomic<bool> is_converting{false};

 protected:
  /// Retires its services: no control message will come again.
  virtual void retire() noexcept;

 private:
  friend class Registry;

  /// The count goes to and from zero only under the registry's lock.
  void drop_last(std::uint64_t amount) noexcept final;

  // These two change with the count, and share its cache line.
  std::atomic<std::uint64_t> arrivals_{0};
  std::optional<Pe> parent_;  // whose pin this PE keeps until its count is zero

  alignas(64) std::shared_ptr<Registry> registry_;
  TeamState* team_state_ = nullptr;
  Object* team_ = nullptr;  // which this holds a handle to
  bool is_proxy_ = false;
  std::array<std::unique_ptr<ObjectService>, 3> services_;

 public:
  /// Counts this PE's guards of the object, and the PEs that have asked it to pause its operations.
  /// While it is 0, an operation can be sent without a look at the lock.
  std::atomic<std::uint32_t> lock_conditions{0};
};

/// Throws Error for an empty handle.
template <std::derived_from<Object> Part>
Part& part_of(const Handle& handle) {
  RefCounted* object = object_of(handle);
  if (object == nullptr) [[unlikely]] {
    throw_empty_handle();
  }
  return static_cast<Part&>(*object);
}

}  // namespace lamellar::detail
