#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <lamellar/detail/support/export.hpp>
#include <lamellar/pe.hpp>

namespace lamellar {

namespace detail {
struct BlankConfig {};
}  // namespace detail

/// The runtime's settings: one field for each `LAMELLAR_*` variable, described in
/// docs/settings.md. A new Config holds what the environment says, so a field assigned in code
/// beats its variable. `World` checks the assigned values as it would the variables.
struct LAMELLAR_EXPORT Config {
  /// The same as `from_env()`.
  Config();
  explicit Config(detail::BlankConfig /*unused*/) {}

  /// Reads the environment. Throws ConfigError, naming the variable and what it allows.
  [[nodiscard]] static Config from_env();

  std::string backend;  ///< Empty chooses by where the PEs are.
  std::string executor;
  std::string batcher;
  std::string cmd_queue;
  std::size_t cmd_buf_len = 0;
  std::size_t cmd_buf_cnt = 0;
  std::size_t am_size_threshold = 0;  ///< Bytes.
  std::size_t am_group_batch_size = 0;
  std::size_t threads = 0;           ///< 0 takes this PE's share of its CPUs.
  std::size_t batch_op_threads = 0;  ///< 0 takes as many as `threads`.
  std::size_t heap_size = 0;         ///< Bytes.
  std::string heap_mode;
  std::string alloc;
  std::string array_index_size;
  std::size_t barrier_dissemination_factor = 0;
  double deadlock_warning_timeout = 0;  ///< Seconds.
  bool blocking_call_warning = false;
  bool dropped_unused_handle_warning = false;
  bool unspawned_task_warning = false;
  std::string rofi_provider;
  std::string rofi_domain;
  bool disable_on_node_shmem = false;
  std::size_t ucc_oob_init_buffer_size = 0;
  std::optional<std::size_t> num_pes;
  std::optional<Pe> pe_id;
  std::string job_id;
  std::string kvs_address;
  std::string interface;
  double startup_timeout = 0;     ///< Seconds.
  double heartbeat_timeout = 0;   ///< Seconds.
  std::size_t stack_size = 0;     ///< Bytes.
  std::size_t buffer_budget = 0;  ///< Bytes.
  std::string log;
  std::string stats;  ///< A path.
  std::string trace;  ///< A path.
  std::string handler_thread;
  std::string mem_size;
  std::string routing;  ///< A World replaces `auto` by what it has chosen.
  std::string port_range;
};

}  // namespace lamellar
