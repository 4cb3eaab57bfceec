#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <lamellar/detail/messaging/team_state.hpp>
#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/detail/support/handle.hpp>

// What a checkpoint tracks is an item. Its stored bytes are the PEs' parts, joined in rank order.
namespace lamellar::detail {

enum class ItemKind : std::uint8_t {
  value,
  local,
  array,
  matrix,
  map,
  parameter_server,
  set,
  bag,
  disjoint_set,
  sparse_matrix
};

/// What an item is. The first three must match for it to be restored.
struct ItemInfo {
  ItemKind kind{};
  std::string type;
  std::vector<std::uint64_t> shape{};

  // How an array's elements, or a matrix's lines, are dealt.
  std::uint64_t block_length = 0;       ///< Of what is dealt in turns.
  std::vector<std::uint64_t> counts{};  ///< Of each PE, unless they have equal shares.
  bool by_columns = false;

  bool operator==(const ItemInfo&) const = default;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(kind, type, shape, block_length, counts, by_columns);
  }
};

/// The order in which the elements of an array or a matrix are wanted.
enum class ElementOrder : std::uint8_t {
  by_index,
  any,  ///< Each PE's own as they lie, where that is quicker.
};

/// What one PE is about to write.
struct PartSize {
  std::uint64_t bytes = 0;
  std::uint64_t records = 0;
  bool is_by_index = true;
};

using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// An item as it was saved, to be read by one PE.
struct StoredItem {
  [[nodiscard]] std::size_t parts() const noexcept { return starts.size() - 1; }

  ItemInfo info;
  std::vector<std::uint64_t> starts;  ///< Of each part, and then the end.
  std::uint64_t records = 0;
  bool is_by_index = true;
  /// Reads the bytes at an offset, and waits for them.
  std::function<void(std::uint64_t, std::span<std::byte>)> read;
};

/// All calls are made while the job is quiet, and on all PEs in the same order. Only `make`
/// and `load` may be collective.
class LAMELLAR_EXPORT Item {
 public:
  explicit Item(TeamState& world) noexcept : world_(world) {}
  Item(const Item&) = delete;
  Item& operator=(const Item&) = delete;
  virtual ~Item() = default;

  /// An empty handle has only a kind and a type. Throws Error for what cannot be tracked.
  [[nodiscard]] virtual ItemInfo describe() const = 0;
  [[nodiscard]] virtual bool is_empty_handle() const noexcept { return false; }
  /// Called for a save. Differs between two PEs only if they should hold the same value, and do
  /// not.
  [[nodiscard]] virtual std::uint64_t digest() const { return 0; }

  /// What goes before the parts in a file.
  [[nodiscard]] virtual std::string file_header() const { return {}; }
  [[nodiscard]] virtual PartSize measure(ElementOrder order) const = 0;
  virtual void write(ElementOrder order, ByteSink sink) const = 0;

  // The steps of a restore. Each is taken on all PEs before the next, and the first two change
  // nothing.

  /// Throws Error unless this PE's share can be loaded.
  virtual void check(const StoredItem& stored) const = 0;
  /// The container for an empty handle.
  [[nodiscard]] virtual Handle make(const StoredItem& /*stored*/) const { return {}; }
  /// Takes what `make` gave, if it was called, and removes what `load` would not overwrite.
  virtual void reset(const Handle& /*made*/, const StoredItem& /*stored*/) {}
  /// May leave messages on their way.
  virtual void load(const StoredItem& stored) = 0;

 protected:
  TeamState& world_;
};

/// The program's handle to a container.
struct TrackedHandle {
  const Handle& handle;
  /// Assigns to it; empty if it is const.
  std::function<void(const Handle&)> assign;
};

class LAMELLAR_EXPORT ContainerItem : public Item {
 public:
  ContainerItem(TeamState& world, TrackedHandle tracked, ItemKind kind, std::string type)
      : Item(world), tracked_(std::move(tracked)), bare_{kind, std::move(type)} {}

  [[nodiscard]] ItemInfo describe() const final;
  [[nodiscard]] bool is_empty_handle() const noexcept final {
    return object_of(handle()) == nullptr;
  }
  void reset(const Handle& made, const StoredItem& stored) final;

 protected:
  [[nodiscard]] const Handle& handle() const noexcept { return tracked_.handle; }

 private:
  virtual void add_shape(ItemInfo& /*info*/) const {}
  virtual void clear(const StoredItem& /*stored*/) {}

  TrackedHandle tracked_;
  ItemInfo bare_;
};

}  // namespace lamellar::detail
