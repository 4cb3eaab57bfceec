#pragma once

#include <filesystem>

#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/detail/io/npy_type.hpp>

namespace lamellar::detail {

/// This member's elements where they are one run of the file, and else an equal share.
Slice run_in_file(ArrayRef array);

// Both are collective, and throw the same Error on every member.

/// `get(indices, memory)` reads some of the array's elements, and waits for them.
LAMELLAR_EXPORT void save_array(ArrayRef array, const std::filesystem::path& path, NpyType type,
                                FunctionRef<void(View, void*)> get);
LAMELLAR_EXPORT Handle load_array(TeamState& team, const std::filesystem::path& path, NpyType type,
                                  ArrayType array, Distribution distribution);

}  // namespace lamellar::detail
