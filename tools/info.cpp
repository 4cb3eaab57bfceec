// lamellar-info: what this installation can do, and what a job started here would use.
#include <algorithm>
#include <cstdio>
#include <exception>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <lamellar/version.hpp>

#include "lib/runtime/system_report.hpp"

namespace {

using lamellar::detail::Report;
using Json = nlohmann::ordered_json;

const char* source_of(const Report::Value& setting) {
  return setting.from_environment ? "environment" : "default";
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void print_json(const Report& report) {
  Json json{
      {"version", lamellar::version()},
      {"default_backend", lamellar::compiled_default_backend()},
      {"backends", Json::object()},
      {"bootstraps", report.bootstraps},
      {"launcher",
       {{"name", text_or_null(report.launcher)}, {"error", text_or_null(report.launcher_error)}}},
      {"settings", Json::object()},
      {"warnings", report.warnings}};
  for (const Report::Backend& backend : report.backends) {
    json["backends"][backend.name] = {{"devices", backend.devices},
                                      {"error", text_or_null(backend.error)}};
  }
  for (const Report::Value& setting : report.settings) {
    json["settings"][setting.name] = {{"value", text_or_null(setting.value)},
                                      {"source", source_of(setting)},
                                      {"error", text_or_null(setting.error)}};
  }
  std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

void print_text(const Report& report) {
  fmt::print("lamellar {}\n\nBack ends (the default between hosts is {})\n", lamellar::version(),
             lamellar::compiled_default_backend());
  for (const Report::Backend& backend : report.backends) {
    fmt::print("  {}{}{}\n", backend.name, backend.error.empty() ? "" : ": ", backend.error);
    for (const std::string& device : backend.devices) fmt::print("    {}\n", device);
  }
  fmt::print("\nCan be started by: {}\nLauncher detected: {}{}\n\nSettings\n",
             fmt::join(report.bootstraps, ", "), report.launcher, report.launcher_error);
  for (const Report::Value& setting : report.settings) {
    const bool plain = std::ranges::none_of(
        setting.value, [](unsigned char byte) { return std::iscntrl(byte) != 0; });
    fmt::print("  {:<40} {:<12} {}\n", setting.name, source_of(setting),
               !setting.error.empty()  ? "error: " + setting.error
               : setting.value.empty() ? "unset"
               : plain                 ? setting.value
                                       : fmt::format("{:?}", setting.value));
  }
  for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);
}

int run(int argc, char** argv) {
  CLI::App app("Shows the back ends, devices, launcher and settings that a job here would have.",
               "lamellar-info");
  bool json = false;
  app.add_flag("--json", json, "Print JSON");
  app.set_version_flag("--version", "lamellar-info " + lamellar::version());
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const Report report = lamellar::detail::make_report();
  json ? print_json(report) : print_text(report);
  const bool settings_hold =
      std::ranges::all_of(report.settings, &std::string::empty, &Report::Value::error);
  return settings_hold && report.launcher_error.empty() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lamellar-info: %s\n", error.what());
    return 1;
  }
}
