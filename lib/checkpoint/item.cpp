#include <limits>

#include <boost/core/demangle.hpp>
#include <fmt/format.h>

#include <lamellar/detail/checkpoint/item.hpp>
#include <lamellar/detail/checkpoint/stored_type.hpp>
#include <lamellar/detail/objects/object.hpp>
#include <lamellar/error.hpp>

#include "lib/io/npy_header.hpp"

namespace lamellar::detail {

std::string demangled(const std::type_info& info) { return boost::core::demangle(info.name()); }

std::string name_of_bytes(NpyType type, const std::type_info& info) {
  if (type.kind == 'V') return fmt::format("{}[{}]", demangled(info), type.size);
  if (!is_long_double(type)) return name_of(type);
  return fmt::format("{}({})", name_of(type), std::numeric_limits<long double>::digits);
}

ItemInfo ContainerItem::describe() const {
  ItemInfo info = bare_;
  if (is_empty_handle()) {
    if (!tracked_.assign) throw Error("its handle is empty, and no container can be made for it");
    return info;
  }
  if (&part_of<Object>(handle()).team_state() != &world_)
    throw Error("it belongs to another team than the world");
  add_shape(info);
  return info;
}

void ContainerItem::reset(const Handle& made, const StoredItem& stored) {
  if (is_empty_handle()) tracked_.assign(made);
  clear(stored);
}

}  // namespace lamellar::detail
