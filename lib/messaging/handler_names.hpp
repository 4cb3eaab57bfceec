#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <lamellar/detail/messaging/delivery.hpp>

namespace lamellar::detail {

/// Finds a handler's id, and keeps it in the handler.
CodeId identify(const Handler& handler);

/// The name of the handler that a type stands for. It lives as long as the process.
const char* readable_name(const std::type_info& type);

/// The names of the handlers that this process has sent to, by id.
std::map<std::uint64_t, std::string> handler_names();

}  // namespace lamellar::detail
