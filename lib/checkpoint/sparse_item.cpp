// A sparse matrix, whose records are a row, a column and a value.
#include <cstring>

#include <lamellar/detail/checkpoint/tracking.hpp>

#include "lib/containers/sparse/assembly.hpp"

namespace lamellar::detail {
namespace {

class SparseItem final : public RecordItem {
 public:
  SparseItem(TeamState& world, TrackedHandle matrix, std::string type_name, ColumnType value)
      : RecordItem(world, std::move(matrix), ItemKind::sparse_matrix, std::move(type_name)),
        value_(value) {}

  void check(const StoredItem& stored) const override {
    check_record_size(stored, world_.my_rank, world_.size, sizeof(Place) + value_.size);
    for_each_stored(stored, [&](std::uint64_t row, std::uint64_t col, const void* /*value*/) {
      if (row >= stored.info.shape[0] || col >= stored.info.shape[1])
        throw Error("it holds an entry that is out of range");
    });
  }

  [[nodiscard]] Handle make(const StoredItem& stored) const override {
    return make_sparse(
        world_, Call::checkpoint_restore, {stored.info.shape[0], stored.info.shape[1], value_},
        [](VisitEntry /*add*/) {}, keep_first_value);
  }

  void load(const StoredItem& stored) override {
    assemble(
        part(), Call::checkpoint_restore, [&](VisitEntry add) { for_each_stored(stored, add); },
        keep_first_value);
  }

 private:
  using Place = std::array<std::uint64_t, 2>;

  [[nodiscard]] SparsePart& part() const { return part_of<SparsePart>(handle()); }

  void for_each_stored(const StoredItem& stored, VisitEntry visit) const {
    for_each_record_block(stored, world_.my_rank, world_.size,
                          [&](Reader& in, std::uint64_t count) {
                            for (std::uint64_t i = 0; i < count; ++i) {
                              const auto [row, col] = decode<Place>(in);
                              visit(row, col, in.take(value_.size));
                            }
                          });
  }

  void add_shape(ItemInfo& info) const override {
    info.shape = {part().shape.rows, part().shape.cols};
  }

  void write_records(RecordWriter& out) const override {
    for_each_entry(part(), [&](std::uint64_t row, std::uint64_t col, const void* value) {
      if (std::byte* const room = out.add_bytes(sizeof(Place) + value_.size)) {
        const Place place{row, col};
        std::memcpy(room, place.data(), sizeof place);
        std::memcpy(room + sizeof place, value, value_.size);
      }
      if (out.is_full()) out.flush();
    });
  }

  const ColumnType value_;
};

}  // namespace

std::unique_ptr<Item> make_sparse_item(TeamState& world, TrackedHandle matrix,
                                       std::string type_name, ColumnType value) {
  return std::make_unique<SparseItem>(world, std::move(matrix), std::move(type_name), value);
}

}  // namespace lamellar::detail
