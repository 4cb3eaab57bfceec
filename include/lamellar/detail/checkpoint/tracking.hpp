#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include <lamellar/array.hpp>
#include <lamellar/bag.hpp>
#include <lamellar/detail/checkpoint/records.hpp>
#include <lamellar/detail/checkpoint/stored_type.hpp>
#include <lamellar/detail/containers/parameter_store.hpp>
#include <lamellar/disjoint_set.hpp>
#include <lamellar/hash_map.hpp>
#include <lamellar/hash_set.hpp>
#include <lamellar/matrix.hpp>
#include <lamellar/sparse_matrix.hpp>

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
LAMELLAR_EXPORT std::unique_ptr<Item> make_sparse_item(TeamState& world, TrackedHandle matrix,
                                                       std::string type_name, ColumnType value);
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

/// A container whose part scans records of those fields. `Insert` puts one back.
template <class Container, class Part, class Insert, class... Fields>
class FieldsItem final : public RecordItem {
 public:
  FieldsItem(TeamState& world, TrackedHandle tracked, const Container& container, ItemKind kind,
             const StoredType& type)
      : RecordItem(world, std::move(tracked), kind, type.name), container_(container) {}

  void check(const StoredItem& stored) const override {
    if constexpr ((Flat<Fields> && ...)) {
      check_record_size(stored, world_.my_rank, world_.size, (fixed_size<Fields> + ...));
    } else {
      for_each_record(stored, [](const Fields&... /*fields*/) {});
    }
  }

  [[nodiscard]] Handle make(const StoredItem& /*stored*/) const override {
    return Container(Team(world_));
  }

  void load(const StoredItem& stored) override {
    for_each_record(stored,
                    [this](Fields&&... fields) { Insert{}(container_, std::move(fields)...); });
  }

 private:
  [[nodiscard]] Part& part() const { return part_of<Part>(container_); }

  void add_shape(ItemInfo& /*info*/) const override { require_outside_loops(part()); }

  void clear([[maybe_unused]] const StoredItem& stored) override {
    part().clear();
    if constexpr (requires { part().reserve(0); }) part().reserve(stored.records);
  }

  void write_records(RecordWriter& out) const override {
    part().scan(
        [&out](const Fields&... fields) {
          out.add(fields...);
          return !out.is_full();
        },
        [&out] { out.flush(); });
  }

  template <class F>
  void for_each_record(const StoredItem& stored, F f) const {
    for_each_record_block(stored, world_.my_rank, world_.size,
                          [&](Reader& in, std::uint64_t count) {
                            for (std::uint64_t i = 0; i < count; ++i)
                              std::apply(f, decode<std::tuple<Fields...>>(in));
                          });
  }

  const Container& container_;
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

template <class T>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const SparseMatrix<T>& /*matrix*/) {
  return make_sparse_item(world, std::move(tracked), name_of_bytes<T>(), column_type<T>());
}

template <class K, class V, class H>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const HashMap<K, V, H>& map) {
  struct Insert {
    void operator()(const HashMap<K, V, H>& into, const K& key, const V& value) const {
      into.post_visit(key, [](V& entry, V given) { entry = std::move(given); }, value);
    }
  };
  return std::make_unique<FieldsItem<HashMap<K, V, H>, MapPart<K, V, H>, Insert, K, V>>(
      world, std::move(tracked), map, ItemKind::map, composed_of<K, V>("tuple"));
}

template <class K, class H>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const HashSet<K, H>& set) {
  struct Insert {
    void operator()(const HashSet<K, H>& into, const K& key, Unit /*value*/) const {
      into.post_insert(key);
    }
  };
  return std::make_unique<FieldsItem<HashSet<K, H>, MapPart<K, Unit, H>, Insert, K, Unit>>(
      world, std::move(tracked), set, ItemKind::set, stored_type<K>());
}

template <class T>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked, const Bag<T>& bag) {
  struct Insert {
    void operator()(const Bag<T>& into, T&& value) const { into.insert_local(std::move(value)); }
  };
  return std::make_unique<FieldsItem<Bag<T>, BagPart<T>, Insert, T>>(
      world, std::move(tracked), bag, ItemKind::bag, stored_type<T>());
}

/// A record is a key, and any other of its set or itself.
template <class K, class H>
std::unique_ptr<Item> container_item(TeamState& world, TrackedHandle tracked,
                                     const DisjointSet<K, H>& sets) {
  struct Insert {
    void operator()(const DisjointSet<K, H>& into, const K& key, const K& other) const {
      into.post_union(key, other);
    }
  };
  return std::make_unique<FieldsItem<DisjointSet<K, H>, ForestPart<K, H>, Insert, K, K>>(
      world, std::move(tracked), sets, ItemKind::disjoint_set, stored_type<K>());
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
