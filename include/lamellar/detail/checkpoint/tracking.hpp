#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <lamellar/array.hpp>
#include <lamellar/detail/checkpoint/records.hpp>
#include <lamellar/detail/checkpoint/stored_type.hpp>
#include <lamellar/detail/containers/parameter_store.hpp>
#include <lamellar/hash_map.hpp>
#include <lamellar/matrix.hpp>

// The Item for each type that a checkpoint can track.
namespace lamellar::detail {

/// How a value of the program's becomes bytes, and comes back.
struct ValueCodec {
  StoredType type;
  std::function<std::size_t()> size;
  std::function<void(Writer&)> write;
  /// Assigns to the value only if asked to.
  std::function<void(Reader&, bool)> read;
};

LAMELLAR_EXPORT std::unique_ptr<Item> make_value_item(TeamState& world, ItemKind kind,
                                                      ValueCodec codec);
LAMELLAR_EXPORT std::unique_ptr<Item> make_array_item(TeamState& world, TrackedHandle array,
                                                      std::string type_name, NpyType element,
                                                      ArrayType type, std::function<View()> view);
LAMELLAR_EXPORT std::unique_ptr<Item> make_matrix_item(TeamState& world, TrackedHandle matrix,
                                                       NpyType element);
LAMELLAR_EXPORT std::unique_ptr<Item> make_server_item(TeamState& world, const Handle& server,
                                                       std::string type_name);

template <class T>
std::unique_ptr<Item> value_item(TeamState& world, ItemKind kind, T& value) {
  static_assert(!std::is_const_v<T>,
                "lamellar: `restore` assigns to a tracked value, so it cannot be const");
  const auto read = [&value](Reader& in, bool assigns) {
    // Not on the stack, which a value may exceed. Members that `serialize` omits stay as they are.
    if (assigns) return decode_into(in, value);
    if constexpr (Flat<T>) {
      in.take(fixed_size<T>);
    } else if constexpr (std::default_initializable<T>) {
      decode_into(in, std::make_unique<T[]>(1)[0]);
    } else {
      static_cast<void>(decode<T>(in));
    }
  };
  return make_value_item(world, kind,
                         {stored_type<T>(), [&value] { return stored_size(value); },
                          [&value](Writer& out) { encode(out, value); }, read});
}

template <class K, class V, class H>
class HashMapItem final : public RecordItem {
  using Map = HashMap<K, V, H>;

 public:
  HashMapItem(TeamState& world, TrackedHandle tracked, const Map& map)
      : RecordItem(world, std::move(tracked), ItemKind::map, composed_of<K, V>("tuple").name),
        map_(map) {}

  void check(const StoredItem& stored) const override {
    if constexpr (Flat<K> && Flat<V>) {
      check_record_size(stored, world_.my_rank, world_.size, fixed_size<K> + fixed_size<V>);
    } else {
      for_each_entry(stored, [](const K& /*key*/, const V& /*value*/) {});
    }
  }

  [[nodiscard]] Handle make(const StoredItem& /*stored*/) const override {
    return Map(Team(world_));
  }

  void load(const StoredItem& stored) override {
    for_each_entry(stored, [this](const K& key, const V& value) {
      map_.post_visit(key, [](V& entry, V given) { entry = std::move(given); }, value);
    });
  }

 private:
  [[nodiscard]] MapPart<K, V, H>& part() const { return part_of<MapPart<K, V, H>>(map_); }

  void add_shape(ItemInfo& /*info*/) const override { require_outside_loops(part()); }
  void clear(const StoredItem& stored) override { part().clear(stored.records / world_.size); }

  void write_records(RecordWriter& out) const override {
    part().scan(
        [&out](const K& key, const V& value) {
          out.add(key, value);
          return !out.is_full();
        },
        [&out] { out.flush(); });
  }

  template <class F>
  void for_each_entry(const StoredItem& stored, F f) const {
    for_each_record_block(stored, world_.my_rank, world_.size,
                          [&](Reader& in, std::uint64_t count) {
                            for (std::uint64_t i = 0; i < count; ++i) {
                              const K key = decode<K>(in);
                              f(key, decode<V>(in));
                            }
                          });
  }

  const Map& map_;
};

template <class T, ArrayKind Kind>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const Array<T, Kind>& array) {
  return make_array_item(world, std::move(tracked), name_of_bytes<T>(), npy_type<T>,
                         {Kind, sizeof(T), type_summary<T>}, [&array] { return view_of(array); });
}

template <class T>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const Matrix<T>& /*matrix*/) {
  return make_matrix_item(world, std::move(tracked), npy_type<T>);
}

template <class K, class V, class H>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const HashMap<K, V, H>& map) {
  return std::make_unique<HashMapItem<K, V, H>>(world, std::move(tracked), map);
}

template <std::derived_from<ParameterStore> Server>
std::unique_ptr<Item> container_item(TeamState& world, const TrackedHandle& /*tracked*/,
                                     const Server& server) {
  return make_server_item(world, server, name_of_bytes<typename Server::value_type>());
}

template <class T>
concept TrackedContainer = requires(TeamState& world, TrackedHandle tracked, const T& container) {
  container_item(world, tracked, container);
};

template <class T>
std::unique_ptr<Item> item_for(TeamState& world, T& tracked) {
  if constexpr (!TrackedContainer<T>) {
    return value_item(world, ItemKind::value, tracked);
  } else if constexpr (std::is_const_v<T>) {
    return container_item(world, {tracked, {}}, tracked);
  } else {
    const auto assign = [&tracked](const Handle& made) {
      if constexpr (ViewingHandle<T>) {
        tracked = T(Handle(made), View{0, part_of<ArrayPart>(made).layout.size()});
      } else {
        static_cast<Handle&>(tracked) = made;
      }
    };
    return container_item(world, {tracked, assign}, tracked);
  }
}

}  // namespace lamellar::detail
