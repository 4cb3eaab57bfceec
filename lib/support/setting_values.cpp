#include "lib/support/setting_values.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace lamellar::detail {
namespace {

constexpr std::string_view unit_letters = "KMGT";

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

std::optional<unsigned> parse_unit_shift(std::string_view text) {
  const std::string unit = lower_case(text);
  if (unit.empty() || unit == "b") return 0;
  const std::size_t letter = lower_case(unit_letters).find(unit[0]);
  const std::string_view rest = std::string_view(unit).substr(1);
  if (letter == std::string::npos || !(rest.empty() || rest == "b" || rest == "ib")) return {};
  return 10 * (letter + 1);
}

}  // namespace

std::optional<std::uint64_t> parse_count(std::string_view text) {
  return parse_number<std::uint64_t>(text);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const std::string_view number = text.substr(0, text.find_first_not_of("+0123456789."));
  const auto shift = parse_unit_shift(trimmed(text.substr(number.size()), white_space));
  if (!shift) return {};
  if (const auto whole = parse_count(number)) {
    if (*whole > UINT64_MAX >> *shift) return {};
    return *whole << *shift;
  }
  // Without a unit, "100.000" is more likely a hundred thousand than a hundred.
  const auto fraction = parse_number<double>(number);
  if (!fraction || *shift == 0) return {};
  const double bytes = std::ldexp(*fraction, static_cast<int>(*shift));
  if (bytes >= std::ldexp(1.0, 64)) return {};
  return static_cast<std::uint64_t>(bytes);
}

std::optional<bool> parse_flag(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  if (const auto number = parse_number<std::int64_t>(word)) return *number != 0;
  return {};
}

std::optional<double> parse_seconds(std::string_view text) {
  const auto seconds = parse_number<double>(text);
  return seconds && std::isfinite(*seconds) && *seconds >= 0 ? seconds : std::nullopt;
}

std::optional<std::pair<std::string, std::uint16_t>> parse_host_and_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto is_allowed = [=](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(bracketed ? ".-_%:" : ".-_").find(static_cast<char>(letter)) !=
               std::string_view::npos;
  };
  const auto port = parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!port || host.empty() || !std::ranges::all_of(host, is_allowed)) return std::nullopt;
  return std::pair(lower_case(host), *port);
}

std::optional<std::pair<std::uint16_t, std::uint16_t>> parse_port_range(std::string_view text) {
  const std::size_t dash = text.find('-');
  const auto first = parse_number<std::uint16_t>(trimmed(text.substr(0, dash), white_space));
  const auto last = dash == std::string_view::npos
                        ? first
                        : parse_number<std::uint16_t>(trimmed(text.substr(dash + 1), white_space));
  if (!first || !last || *first == 0 || *first > *last) return std::nullopt;
  return std::pair(*first, *last);
}

std::string format_size(std::uint64_t bytes) {
  std::size_t units = 0;
  for (; units < unit_letters.size() && bytes != 0 && bytes % 1024 == 0; ++units) bytes /= 1024;
  return std::to_string(bytes).append(units == 0 ? "" : unit_letters.substr(units - 1, 1));
}

}  // namespace lamellar::detail
