#pragma once

#include <memory>
#include <string_view>

#include "lib/checkpoint/store.hpp"

namespace lamellar::detail {

/// Takes all PEs through the steps of a save or a restore, whatever the items and the store.
class CheckpointState {
 public:
  CheckpointState(TeamState& world, std::unique_ptr<CheckpointStore> store)
      : world_(world), store_(std::move(store)) {}

  void add(std::string_view name, std::unique_ptr<Item> item);
  void save();
  bool restore();

 private:
  [[nodiscard]] Manifest describe_items(bool saves) const;
  void measure_items(Manifest& manifest) const;
  [[nodiscard]] StoredItem open_item(const Manifest& manifest, const std::string& name) const;

  TeamState& world_;
  const std::unique_ptr<CheckpointStore> store_;
  Items items_;
};

}  // namespace lamellar::detail
