#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/config.hpp>

namespace lamellar::detail {

/// How one field of Config is read from text and written back.
struct SettingField {
  std::string allowed;  ///< For messages and the manual.
  /// False for a value that is not allowed.
  std::function<bool(Config&, std::string_view)> parse;
  /// Empty text for a field that is unset.
  std::function<std::string(const Config&)> format;
  /// Values that Lamellar knows and that this build cannot honour.
  std::vector<std::string> unbuilt_values;
};

/// One row of the table that drives parsing, validation and the manual.
struct Setting {
  enum class Scope : std::uint8_t { pe, job };  ///< `job`: all PEs must have the same value.

  std::string_view name;  ///< Without the LAMELLAR_ prefix.
  std::string_view default_value;
  Scope scope;
  SettingField field;
};

std::span<const Setting> settings_table();

/// The LAMELLAR_ variables, without that prefix.
using Environment = std::map<std::string, std::string, std::less<>>;
Environment read_environment();

/// Throws ConfigError naming the variable, its value and what is allowed.
Config parse_config(const Environment& environment);

/// Checks fields assigned in code by the same rules, and gives each value its usual name.
Config validated(const Config& config);

/// A warning for each variable that is no setting, with the nearest name that is.
std::vector<std::string> unknown_name_warnings(const Environment& environment);

/// "LAMELLAR_NAME=value" for each setting that all PEs must share.
std::vector<std::string> job_wide_settings(const Config& config);

}  // namespace lamellar::detail
