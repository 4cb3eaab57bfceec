#include <sys/resource.h>

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <lamellar/version.hpp>

#include "lib/support/features.hpp"
#include "lib/support/setting_values.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

constexpr std::uint64_t kibi = 1024;
constexpr std::uint64_t mebi = kibi * kibi;
constexpr std::uint64_t tebi = mebi * mebi;
constexpr std::uint64_t most_pes = 1'000'000;

/// `parse` gives an optional of the member's value; `format` gives its text.
template <class T, class Parse, class Format>
SettingField field(T Config::* member, const std::string& allowed, const Parse& parse,
                   const Format& format) {
  return {.allowed = allowed,
          .parse =
              [=](Config& config, std::string_view text) {
                const auto value = parse(text);
                if (value) config.*member = *value;  // NOLINT(*-optional-value-conversion)
                return value.has_value();
              },
          .format = [=](const Config& config) -> std::string { return format(config.*member); },
          .unbuilt_values = {}};
}

auto within(std::optional<std::uint64_t> (*parse)(std::string_view), std::uint64_t least,
            std::uint64_t most) {
  return [=](std::string_view text) {
    const auto value = parse(text);
    return value && *value >= least && *value <= most ? value : std::nullopt;
  };
}

/// The field is unset while it equals `unset`.
template <class T>
SettingField count(T Config::* member, std::uint64_t least, std::uint64_t most,
                   std::optional<std::size_t> unset = {}) {
  return field(member, fmt::format("a whole number from {} to {}", least, most),
               within(parse_count, least, most), [=](std::optional<std::size_t> value) {
                 return !value || value == unset ? "" : std::to_string(*value);
               });
}

SettingField size(std::size_t Config::* member, std::uint64_t least, std::uint64_t most) {
  return field(member, fmt::format("a size from {} to {}", format_size(least), format_size(most)),
               within(parse_size, least, most), format_size);
}

SettingField flag(bool Config::* member) {
  return field(member, "true, false, yes, no, on, off or an integer", parse_flag,
               [](bool value) { return value ? "true" : "false"; });
}

/// `least` is the lowest value but 0, which is allowed where it turns something off.
SettingField seconds(double Config::* member, const std::string& allowed, double least,
                     bool may_be_off) {
  return field(
      member, allowed,
      [=](std::string_view text) {
        const auto value = parse_seconds(text);
        return value >= least || (may_be_off && value == 0.0) ? value : std::nullopt;
      },
      [](double value) { return fmt::format("{}", value); });
}

SettingField text(std::string Config::* member) {
  return field(
      member, "any text", [](std::string_view value) { return std::optional<std::string>(value); },
      std::identity{});
}

/// Other names, each with the value that it selects.
using Aliases = std::map<std::string, std::string>;

SettingField choice(std::string Config::* member, const std::vector<std::string>& values,
                    const Aliases& aliases = {}) {
  return field(
      member, fmt::format("{}", fmt::join(values, ", ")),
      [=](std::string_view text) {
        std::string value = lower_case(text);
        if (aliases.contains(value)) value = aliases.at(value);
        return std::ranges::count(values, value) != 0 ? std::optional(value) : std::nullopt;
      },
      std::identity{});
}

SettingField backend() {
  // Lamellar names libfabric by its Rust bindings.
  Aliases bindings;
  for (const char* name : {"rofi_c", "rofi", "libfabric-sys", "libfabric-async"}) {
    bindings.emplace(name, "libfabric");
  }
  SettingField result = choice(&Config::backend, available_backends(), bindings);
  if (!features::ucx) result.unbuilt_values.emplace_back("ucx");
  if (!features::libfabric) {
    result.unbuilt_values.emplace_back("libfabric");
    for (const auto& binding : bindings) result.unbuilt_values.push_back(binding.first);
  }
  return result;
}

SettingField host_and_port(std::string Config::* member) {
  return field(
      member, "host:port, with a port from 1 to 65535",
      [](std::string_view text) {
        const auto place = parse_host_and_port(text);
        return place && place->second != 0 ? std::optional(lower_case(text)) : std::nullopt;
      },
      std::identity{});
}

SettingField port_range(std::string Config::* member) {
  return field(
      member, "FIRST-LAST, with ports from 1 to 65535",
      [](std::string_view text) {
        const auto ports = parse_port_range(text);
        return ports ? std::optional(fmt::format("{}-{}", ports->first, ports->second))
                     : std::nullopt;
      },
      std::identity{});
}

/// Untouched stack costs only addresses, but those are scarce where they are limited.
std::string_view default_stack_size() {
  rlimit addresses{};
  return getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY ? "256K"
                                                                                      : "8M";
}

std::vector<Setting> make_table() {
  using enum Setting::Scope;
  constexpr double above_zero = std::numeric_limits<double>::min();
  return {
      {"BACKEND", "", job, backend()},
      {"EXECUTOR", "lamellar", pe,
       choice(&Config::executor, {"lamellar", "asio"}, {{"tokio", "asio"}, {"async_std", "asio"}})},
      {"BATCHER", "simple", pe, choice(&Config::batcher, {"simple", "direct", "team_am"})},
      {"CMD_QUEUE", "geteager", job,
       choice(&Config::cmd_queue,
              {"geteager", "get", "getslots", "batched", "put", "putslots", "puteager"})},
      {"ROUTING", "auto", job, choice(&Config::routing, {"auto", "direct", "grid"})},
      {"CMD_BUF_LEN", "50000", pe, count(&Config::cmd_buf_len, 1, 1'000'000'000)},
      {"CMD_BUF_CNT", "2", pe, count(&Config::cmd_buf_cnt, 1, 1024)},
      {"AM_SIZE_THRESHOLD", "100000", pe, size(&Config::am_size_threshold, 0, tebi)},
      {"AM_GROUP_BATCH_SIZE", "10000", pe, count(&Config::am_group_batch_size, 1, 1'000'000'000)},
      {"THREADS", "", pe, count(&Config::threads, 1, 4096, 0)},
      {"HANDLER_THREAD", "any", pe, choice(&Config::handler_thread, {"any", "main"})},
      {"BATCH_OP_THREADS", "", pe, count(&Config::batch_op_threads, 1, 4096, 0)},
      {"HEAP_SIZE", "4G", pe, size(&Config::heap_size, mebi, 32 * tebi)},
      {"HEAP_MODE", "dynamic", pe, choice(&Config::heap_mode, {"dynamic", "static"})},
      {"ALLOC", "heap", pe, choice(&Config::alloc, {"heap", "lamellae"})},
      {"ARRAY_INDEX_SIZE", "dynamic", pe, choice(&Config::array_index_size, {"dynamic", "static"})},
      {"BARRIER_DISSEMINATION_FACTOR", "2", job,
       count(&Config::barrier_dissemination_factor, 1, most_pes)},
      {"DEADLOCK_WARNING_TIMEOUT", "600", pe,
       seconds(&Config::deadlock_warning_timeout, "a number of seconds, or 0", above_zero, true)},
      {"BLOCKING_CALL_WARNING", "true", pe, flag(&Config::blocking_call_warning)},
      {"DROPPED_UNUSED_HANDLE_WARNING", "true", pe, flag(&Config::dropped_unused_handle_warning)},
      {"UNSPAWNED_TASK_WARNING", "true", pe, flag(&Config::unspawned_task_warning)},
      {"ROFI_PROVIDER", "", pe, text(&Config::rofi_provider)},
      {"ROFI_DOMAIN", "", pe, text(&Config::rofi_domain)},
      {"DISABLE_ON_NODE_SHMEM", "false", job, flag(&Config::disable_on_node_shmem)},
      {"UCC_OOB_INIT_BUFFER_SIZE", "16K", pe, size(&Config::ucc_oob_init_buffer_size, 0, tebi)},
      {"MEM_SIZE", "", pe, text(&Config::mem_size)},
      {"NUM_PES", "", pe, count(&Config::num_pes, 1, most_pes)},
      {"PE_ID", "", pe, count(&Config::pe_id, 0, most_pes - 1)},
      {"JOB_ID", "", pe, text(&Config::job_id)},
      {"KVS_ADDRESS", "", pe, host_and_port(&Config::kvs_address)},
      {"INTERFACE", "", pe, text(&Config::interface)},
      {"PORT_RANGE", "", pe, port_range(&Config::port_range)},
      {"STARTUP_TIMEOUT", "60", pe,
       seconds(&Config::startup_timeout, "a number of seconds above 0", above_zero, false)},
      {"HEARTBEAT_TIMEOUT", "60", job,
       seconds(&Config::heartbeat_timeout, "a number of seconds from 0.1, or 0", 0.1, true)},
      {"STACK_SIZE", default_stack_size(), pe, size(&Config::stack_size, 64 * kibi, kibi * mebi)},
      {"BUFFER_BUDGET", "64M", pe, size(&Config::buffer_budget, 256 * kibi, tebi)},
      {"LOG", "warn", pe, choice(&Config::log, {"error", "warn", "info", "debug"})},
      {"STATS", "", job, text(&Config::stats)},
      {"TRACE", "", job, text(&Config::trace)},
  };
}

}  // namespace

std::span<const Setting> settings_table() {
  static const std::vector<Setting> table = make_table();
  return table;
}

}  // namespace lamellar::detail
