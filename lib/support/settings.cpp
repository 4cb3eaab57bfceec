#include "lib/support/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"
#include "lib/support/parent_pe.hpp"
#include "lib/support/setting_values.hpp"

namespace lamellar {
namespace detail {
namespace {

constexpr std::string_view prefix = "LAMELLAR_";

void assign(Config& config, const Setting& setting, std::string_view text) {
  const SettingField& field = setting.field;
  text = trimmed(text, white_space);
  if (text.empty()) text = setting.default_value;
  if (text.empty() || field.parse(config, text)) return;

  const std::string given = fmt::format("{}{}={}", prefix, setting.name, in_quotes(text));
  const bool unbuilt = std::ranges::count(field.unbuilt_values, lower_case(text)) != 0;
  throw ConfigError(fmt::format("{} is {}; allowed: {}", given,
                                unbuilt ? "not in this build" : "not valid", field.allowed));
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Environment read_environment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (!text.starts_with(prefix) || equals == std::string_view::npos) continue;
    environment.emplace(text.substr(prefix.size(), equals - prefix.size()),
                        text.substr(equals + 1));
  }
  if (place_is_taken(PlaceVariables::own)) {
    for (const char* name : {"NUM_PES", "PE_ID", "JOB_ID", "KVS_ADDRESS"}) environment.erase(name);
  }
  return environment;
}

Config parse_config(const Environment& environment) {
  Config config{BlankConfig{}};
  for (const Setting& setting : settings_table()) {
    const auto variable = environment.find(setting.name);
    assign(config, setting, variable == environment.end() ? "" : variable->second);
  }
  return config;
}

Config validated(const Config& config) {
  Environment spelled;
  for (const Setting& setting : settings_table()) {
    spelled.emplace(setting.name, setting.field.format(config));
  }
  return parse_config(spelled);
}

std::vector<std::string> unknown_name_warnings(const Environment& environment) {
  std::vector<std::string> warnings;
  for (const auto& variable : environment) {
    const std::string& name = variable.first;
    if (trimmed(variable.second, white_space).empty()) continue;
    if (std::ranges::count(settings_table(), name, &Setting::name) != 0) continue;
    const auto nearest = std::ranges::min_element(settings_table(), {}, [&](const Setting& row) {
      return edit_distance(lower_case(name), lower_case(row.name));
    });
    warnings.push_back(fmt::format("{} is not a setting; did you mean {}{}?",
                                   in_quotes(std::string(prefix) + name), prefix, nearest->name));
  }
  return warnings;
}

std::vector<std::string> job_wide_settings(const Config& config) {
  std::vector<std::string> shared;
  for (const Setting& setting : settings_table()) {
    if (setting.scope != Setting::Scope::job) continue;
    shared.push_back(fmt::format("{}{}={}", prefix, setting.name, setting.field.format(config)));
  }
  return shared;
}

}  // namespace detail

Config::Config() : Config(from_env()) {}

Config Config::from_env() {
  detail::report_uncaught_exceptions();
  return detail::parse_config(detail::read_environment());
}

}  // namespace lamellar
