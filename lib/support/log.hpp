#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <lamellar/pe.hpp>

// Standard error belongs to the process, so what is set here holds for the whole process.
namespace lamellar::detail {

enum class LogLevel : std::uint8_t { error, warn, info, debug };

/// The warnings that print once and that a setting can turn off.
enum class Warning : std::uint8_t { blocking_call, dropped_future, unsent_group };

void set_log_level(LogLevel level);
void set_log_pe(std::optional<Pe> pe);
void enable_warning(Warning warning, bool enabled);

/// "lamellar: PE n: level: text", and a newline.
std::string log_line(LogLevel level, std::string_view text);

/// Not through the stream, whose lock a thread of the program may hold for good.
void write_to_standard_error(std::string_view text) noexcept;

/// Writes that line to standard error in one piece.
void log(LogLevel level, std::string_view text) noexcept;
void warn_once(Warning warning, std::string_view text) noexcept;

/// Text from outside, in double quotes, with control characters escaped and a long one cut.
std::string in_quotes(std::string_view text);

/// "PE 3" or "PEs 3, 5", with no more than `most_pes_named` of them.
inline constexpr std::size_t most_pes_named = 32;
std::string name_pes(std::span<const Pe> pes);

/// An exception's text.
std::string describe(const std::exception_ptr& error);

}  // namespace lamellar::detail
