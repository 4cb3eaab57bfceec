// A parameter server, whose records are a key and its row of values.
#include <cstring>

#include <lamellar/detail/checkpoint/tracking.hpp>

#include "lib/containers/parameter_server/server_part.hpp"

namespace lamellar::detail {
namespace {

class ServerItem final : public RecordItem {
 public:
  using RecordItem::RecordItem;

  void check(const StoredItem& stored) const override {
    check_record_size(stored, world_.my_rank, world_.size, record_size());
    for_each_batch(stored,
                   [](const ServerPart::Keys& /*keys*/, const ServerPart::Rows& /*rows*/) {});
  }

  void load(const StoredItem& stored) override {
    for_each_batch(stored, [this](const ServerPart::Keys& keys, const ServerPart::Rows& rows) {
      part().start(keys, rows.data(), nullptr, ServerPart::Action::assign).get();
    });
  }

 private:
  void for_each_batch(
      const StoredItem& stored,
      FunctionRef<void(const ServerPart::Keys&, const ServerPart::Rows&)> take) const {
    const ServerPart& own = part();
    const auto read = [&](Reader& in, std::uint64_t count) {
      ServerPart::Keys keys(count);
      ServerPart::Rows rows(count * own.row_size);
      for (std::size_t i = 0; i < count; ++i) {
        keys[i] = decode<std::uint64_t>(in);
        if (keys[i] >= own.key_count) throw Error("it holds a key that is out of range");
        in.read(&rows[i * own.row_size], own.row_size);
      }
      take(keys, rows);
    };
    for_each_record_block(stored, world_.my_rank, world_.size, read);
  }

  [[nodiscard]] ServerPart& part() const { return part_of<ServerPart>(handle()); }
  [[nodiscard]] std::size_t record_size() const { return sizeof(std::uint64_t) + part().row_size; }

  void add_shape(ItemInfo& info) const override {
    require_outside_loops(part());
    info.shape = {part().key_count, part().values_per_key};
  }

  void clear(const StoredItem& /*stored*/) override { part().clear(); }

  void write_records(RecordWriter& out) const override {
    ServerPart& own = part();
    const auto add = [&](std::uint64_t key, void* row) {
      if (std::byte* const room = out.add_bytes(record_size())) {
        std::memcpy(room, &key, sizeof key);
        std::memcpy(room + sizeof key, row, own.row_size);
      }
    };
    const std::size_t count = own.size();
    for (std::size_t place = 0; place < count; out.flush()) {
      NoSuspendScope scope;
      while (place < count && !out.is_full()) own.visit_at(place++, scope, add);
    }
  }
};

}  // namespace

// No handle is assigned to, as only the program has the roles and the update.
std::unique_ptr<Item> make_server_item(TeamState& world, const Handle& server,
                                       std::string type_name) {
  return std::make_unique<ServerItem>(world, TrackedHandle{server, {}}, ItemKind::parameter_server,
                                      std::move(type_name));
}

}  // namespace lamellar::detail
