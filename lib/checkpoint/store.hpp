#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/checkpoint/manifest.hpp"

namespace lamellar::detail {

using Items = std::map<std::string, std::unique_ptr<Item>>;

/// Where a checkpoint's bytes are kept. What is collective throws the same Error on all PEs.
class CheckpointStore {
 public:
  using Read = decltype(StoredItem::read);

  CheckpointStore() = default;
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;
  virtual ~CheckpointStore() = default;

  [[nodiscard]] virtual ElementOrder order() const noexcept = 0;

  /// For messages: the checkpoint, and where it has one of its entries.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string name_of(const Manifest& manifest,
                                            const std::string& item) const = 0;

  /// Collective. Writes the items, whose entries have their info and sizes, and commits them.
  virtual void save(Manifest manifest, const Items& items) = 0;

  /// Collective. What was last committed.
  virtual std::optional<Manifest> committed() = 0;

  /// Collective, after `committed`. Checks that an entry is whole. The result reads it.
  virtual Read open(const Manifest& manifest, const std::string& item) = 0;

 protected:
  /// Calls `write(bytes, offset)` for a part, in pieces that stay in the cache. Throws Error unless
  /// it has the size that was measured.
  void write_part(const Item& item, std::uint64_t size,
                  FunctionRef<void(std::span<const std::byte>, std::uint64_t)> write) const;
};

// Both are collective.
std::unique_ptr<CheckpointStore> open_directory_store(TeamState& world,
                                                      const std::filesystem::path& directory);
std::unique_ptr<CheckpointStore> open_memory_store(TeamState& world, std::string_view name);

}  // namespace lamellar::detail
