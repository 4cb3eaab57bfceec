#pragma once

#include <filesystem>
#include <string_view>

#include <lamellar/detail/function_ref.hpp>
#include <lamellar/detail/group.hpp>

namespace lamellar::detail {

/// Collective: see Team::for_each_line.
void for_each_line(Group& group, const std::filesystem::path& path,
                   FunctionRef<void(std::string_view)> visit);

}  // namespace lamellar::detail
