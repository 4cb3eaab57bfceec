#pragma once

#include <cstddef>
#include <memory>

#include <lamellar/detail/objects/window.hpp>

#include "lib/memory/heap.hpp"

namespace lamellar::detail {

/// Throws OutOfMemory for a size that no machine could hold.
void check_storable(std::size_t count, std::size_t element_size);

/// Gives the part zeroed memory for `count` elements. Throws OutOfMemory.
void add_window(WindowPart& part, Heap& heap, std::size_t count, std::size_t element_size);

std::unique_ptr<Object> make_window_proxy();

/// Before operations on the parts of the world PEs that `list` names, so that their keys come
/// together and not one after another.
void await_peers(WindowPart& part, FunctionRef<void(FunctionRef<void(Pe)> name)> list);

/// `put_bytes` for bytes that stay as they are until it returns; see InputSnapshot.
Future<void> put_snapshot(Place to, std::span<const std::byte> bytes);

}  // namespace lamellar::detail
