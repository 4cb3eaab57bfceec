#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "lib/support/strings.hpp"

// The spellings of values. Each parser takes trimmed text in any case, and gives nothing for text
// that is not wholly a value of its kind.
namespace lamellar::detail {

std::optional<std::uint64_t> parse_count(std::string_view text);

/// A number, which may have a fraction, then K, M, G or T with or without B or iB.
std::optional<std::uint64_t> parse_size(std::string_view text);

std::optional<bool> parse_flag(std::string_view text);

/// A finite number that is not negative.
std::optional<double> parse_seconds(std::string_view text);

/// "host:port", or "[host]:port" for an IPv6 address.
std::optional<std::pair<std::string, std::uint16_t>> parse_host_and_port(std::string_view text);

/// "FIRST-LAST" or one port, from 1 to 65535.
std::optional<std::pair<std::uint16_t, std::uint16_t>> parse_port_range(std::string_view text);

/// The shortest exact spelling that parse_size reads back.
std::string format_size(std::uint64_t bytes);

}  // namespace lamellar::detail
