// A value that is the same on all PEs, and is stored once; or one of each PE's own.
#include <fmt/format.h>

#include <lamellar/detail/checkpoint/tracking.hpp>

#include "lib/support/hash.hpp"

namespace lamellar::detail {
namespace {

class ValueItem final : public Item {
 public:
  ValueItem(TeamState& world, ItemKind kind, ValueCodec codec)
      : Item(world), kind_(kind), codec_(std::move(codec)) {}

  [[nodiscard]] ItemInfo describe() const override { return {kind_, codec_.type.name}; }

  [[nodiscard]] std::uint64_t digest() const override {
    if (codec_.type.is_canonical) return kind_ == ItemKind::value ? stable_hash(encoded()) : 0;
    // It may have a `serialize`, and now is the time to learn that it cannot be read back.
    const std::string bytes = encoded();
    decode_all(std::as_bytes(std::span(bytes)), false);
    return 0;
  }

  [[nodiscard]] PartSize measure(ElementOrder /*order*/) const override {
    return {.bytes = own_part() == world_.my_rank ? codec_.size() : 0};
  }

  void write(ElementOrder /*order*/, ByteSink sink) const override {
    if (own_part() != world_.my_rank) return;
    const std::string bytes = encoded();
    sink(std::as_bytes(std::span(bytes)));
  }

  void check(const StoredItem& stored) const override {
    if (kind_ == ItemKind::local && stored.parts() != world_.size) {
      throw Error(fmt::format("it has a value for each of {} PEs, and this job has {}",
                              stored.parts(), world_.size));
    }
    read(stored, false);
  }

  void load(const StoredItem& stored) override { read(stored, true); }

 private:
  [[nodiscard]] Pe own_part() const { return kind_ == ItemKind::local ? world_.my_rank : 0; }

  [[nodiscard]] std::string encoded() const {
    std::string bytes(codec_.size(), '\0');
    Writer out(std::as_writable_bytes(std::span(bytes)));
    codec_.write(out);
    return bytes;
  }

  void read(const StoredItem& stored, bool assigns) const {
    const std::uint64_t begin = stored.starts[own_part()];
    std::vector<std::byte> bytes(stored.starts[own_part() + 1] - begin);
    stored.read(begin, bytes);
    decode_all(bytes, assigns);
  }

  void decode_all(std::span<const std::byte> bytes, bool assigns) const {
    Reader in(bytes);
    codec_.read(in, assigns);
    if (in.at != in.end) throw Error("it holds more than the type's `serialize` reads");
  }

  const ItemKind kind_;
  const ValueCodec codec_;
};

}  // namespace

std::unique_ptr<Item> make_value_item(TeamState& world, ItemKind kind, ValueCodec codec) {
  return std::make_unique<ValueItem>(world, kind, std::move(codec));
}

}  // namespace lamellar::detail
