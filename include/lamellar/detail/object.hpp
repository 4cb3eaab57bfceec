#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include <lamellar/detail/export.hpp>
#include <lamellar/detail/pinnable.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

struct Group;
class Registry;

struct Reader;

/// Where an object has parts, and so where its handles can go.
enum class Reach : std::uint8_t {
  members,   ///< A part on each member of its team, and no handle elsewhere.
  team,      ///< It is a team. Other PEs that get a handle hold a stand-in.
  one_sided  ///< A part on the PE that made it, and stand-ins elsewhere.
};

/// A service that some objects have, with a protocol of its own between their parts.
class Facet {
 public:
  enum class Id : std::uint8_t { lock, backlog, window };

  Facet() = default;
  Facet(const Facet&) = delete;
  Facet& operator=(const Facet&) = delete;
  virtual ~Facet() = default;

  /// Runs in a poller, on any thread and beside other calls. It must not wait.
  virtual void on_notice(Pe source, Reader& in) = 0;

  /// No notice will come again, and the runtime may be gone before the object is.
  virtual void retire() noexcept {}
};

/// One PE's part of a distributed object, with its share of the count that spans all PEs.
class LAMELLAR_EXPORT Object : public Pinnable {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  [[nodiscard]] Group& group() const noexcept { return *group_; }
  [[nodiscard]] Registry& registry() const noexcept { return *registry_; }

  [[nodiscard]] std::unique_ptr<Facet>& facet(Facet::Id id) noexcept {
    return facets_[static_cast<std::size_t>(id)];
  }

  void retain() noexcept { count_.fetch_add(one_handle, std::memory_order_relaxed); }
  void release() noexcept { drop(one_handle); }
  void pin() noexcept final { count_.fetch_add(one_pin, std::memory_order_relaxed); }
  void unpin() noexcept final { drop(one_pin); }
  void check_receiver(Pe pe) const final;

  /// How it is held here, at one moment.
  struct Holders {
    std::uint64_t handles;
    std::uint64_t pins;      ///< Of messages, of transfers, and of PEs that owe it to this one.
    std::uint64_t arrivals;  ///< Batches that have ever brought it.
  };
  [[nodiscard]] Holders holders() const noexcept;

  /// Counts this PE's guards of the object, and the PEs that have asked it to pause its operations.
  /// While it is 0, an operation can be sent without a look at the lock.
  std::atomic<std::uint32_t> lock_conditions{0};

 protected:
  /// As for a Facet.
  virtual void retire() noexcept;

 private:
  friend class Registry;

  static constexpr std::uint64_t one_handle = 1;
  static constexpr std::uint64_t one_pin = std::uint64_t{1} << 36;

  void drop(std::uint64_t amount) noexcept;

  std::shared_ptr<Registry> registry_;
  Group* group_ = nullptr;
  Object* team_ = nullptr;                        // which this holds a handle to
  std::atomic<std::uint64_t> count_{one_handle};  // to and from zero only in the registry
  std::atomic<std::uint64_t> arrivals_{0};
  std::optional<Pe> creditor_;  // whose pin this PE keeps until its count is zero
  bool stands_in_ = false;
  std::array<std::unique_ptr<Facet>, 3> facets_;
};

/// The base of every handle to an Object, and what makes a type travel as one.
///
/// A handler's argument is lent by its batch and counts for nothing, which spares two atomic
/// operations for each message. Anything copied or moved from it counts.
class Handle {
 public:
  struct Owned {
    Object* object;
  };
  struct Lent {
    Object* object;
  };

  Handle() = default;
  explicit Handle(Owned owned) noexcept : object_(owned.object), counts_(true) {}
  explicit Handle(Lent lent) noexcept : object_(lent.object) {}

  Handle(const Handle& other) noexcept : object_(other.object_), counts_(object_ != nullptr) {
    if (counts_) object_->retain();
  }
  Handle(Handle&& other) noexcept
      : object_(std::exchange(other.object_, nullptr)), counts_(object_ != nullptr) {
    if (!std::exchange(other.counts_, false) && counts_) object_->retain();
  }
  Handle& operator=(Handle other) noexcept {
    std::swap(object_, other.object_);
    std::swap(counts_, other.counts_);
    return *this;
  }
  ~Handle() {
    if (counts_) object_->release();
  }

  /// Null for an empty handle.
  friend Object* object_of(const Handle& handle) noexcept { return handle.object_; }

 private:
  Object* object_ = nullptr;
  bool counts_ = false;
};

/// Which elements of an object a handle names.
struct View {
  std::size_t begin = 0;
  std::size_t size = 0;
};

/// A handle that travels with a View, which `view_of` gives.
template <class T>
concept ViewingHandle =
    std::derived_from<T, Handle> && std::constructible_from<T, Handle::Lent, View>;

template <class T>
concept IsHandle =
    ViewingHandle<T> || (std::derived_from<T, Handle> && std::constructible_from<T, Handle::Lent>);

/// A new handle to an object that is held already.
inline Handle hold(Pinnable* object) noexcept {
  const Handle lent(Handle::Lent{static_cast<Object*>(object)});
  return {lent};  // NOLINT(performance-no-automatic-move): the copy is what holds it
}

[[noreturn]] LAMELLAR_EXPORT void throw_empty_handle();

/// Throws Error for an empty handle.
template <std::derived_from<Object> Part>
Part& part_of(const Handle& handle) {
  Object* object = object_of(handle);
  if (object == nullptr) [[unlikely]] {
    throw_empty_handle();
  }
  return static_cast<Part&>(*object);
}

}  // namespace lamellar::detail
