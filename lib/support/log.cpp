#include "lib/support/log.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace lamellar::detail {
namespace {

constexpr Pe no_pe = ~Pe{0};

std::atomic<LogLevel> threshold{LogLevel::warn};
std::atomic<Pe> own_pe{no_pe};
std::array<std::atomic<bool>, 3> unspoken_warnings;

std::atomic<bool>& unspoken(Warning warning) {
  return unspoken_warnings[static_cast<std::size_t>(warning)];
}

}  // namespace

void set_log_level(LogLevel level) { threshold = level; }
void set_log_pe(std::optional<Pe> pe) { own_pe = pe.value_or(no_pe); }
void enable_warning(Warning warning, bool enabled) { unspoken(warning) = enabled; }

std::string log_line(LogLevel level, std::string_view text) {
  static constexpr std::array labels{"error", "warning", "info", "debug"};
  const Pe pe = own_pe;
  return fmt::format("lamellar: {}{}: {}\n", pe == no_pe ? "" : fmt::format("PE {}: ", pe),
                     labels[static_cast<std::size_t>(level)], text);
}

void write_to_standard_error(std::string_view text) noexcept {
  while (!text.empty()) {
    const auto written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, text.data(), text.size()));
    if (written < 0) break;
    text.remove_prefix(static_cast<std::size_t>(written));
  }
}

void log(LogLevel level, std::string_view text) noexcept {
  if (level <= threshold) write_to_standard_error(log_line(level, text));
}

std::string name_pes(std::span<const Pe> pes) {
  return fmt::format("PE{} {}{}", pes.size() == 1 ? "" : "s",
                     fmt::join(pes.first(std::min(pes.size(), most_pes_named)), ", "),
                     pes.size() > most_pes_named ? " and more" : "");
}

void warn_once(Warning warning, std::string_view text) noexcept {
  // The relaxed look only spares a write; the exchange chooses who speaks.
  if (unspoken(warning).load(std::memory_order_relaxed) && unspoken(warning).exchange(false)) {
    log(LogLevel::warn, text);
  }
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 200;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string describe(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace lamellar::detail
