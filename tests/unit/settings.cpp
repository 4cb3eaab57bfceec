#include "lib/support/settings.hpp"

#include <fstream>
#include <sstream>

#include <lamellar/error.hpp>

#include "lib/support/features.hpp"
#include "lib/support/setting_values.hpp"
#include "tests/harness/property.hpp"

using namespace lamellar;
using namespace lamellar::detail;
using doctest::Contains;

TEST_CASE("settings ignore case and spaces, and an empty one is unset") {
  const Config config = parse_config({{"BACKEND", " ShMem\r"},
                                      {"THREADS", "\t3 "},
                                      {"CMD_QUEUE", " "},
                                      {"BLOCKING_CALL_WARNING", "OFF"},
                                      {"STARTUP_TIMEOUT", "0.5"}});
  CHECK(config.backend == "shmem");
  CHECK(config.threads == 3);
  CHECK(config.cmd_queue == "geteager");
  CHECK_FALSE(config.blocking_call_warning);
  CHECK(config.startup_timeout == 0.5);
  CHECK(config.heap_size == std::size_t{4} << 30);
}

TEST_CASE("sizes are powers of 1024 in any of their spellings") {
  for (const char* spelling : {"1536M", "1536mb", "1536 MiB", "1.5G", "1572864k", "1610612736"}) {
    CHECK(parse_size(spelling) == std::uint64_t{1536} << 20);
  }
  for (const char* bad : {"", "M", "-1", "1X", "1MM", "1,5G", "99999999999T", "nan", "inf"}) {
    CHECK_MESSAGE(!parse_size(bad), bad);
  }
  check_property([](std::uint32_t count, std::uint8_t shift) {
    const std::uint64_t bytes = std::uint64_t{count} << shift % 20;
    RC_ASSERT(parse_size(format_size(bytes)).value_or(~bytes) == bytes);
  });
}

TEST_CASE("flags take words or an integer") {
  for (const char* yes : {"true", "Yes", "ON", "1", "2", "-1"}) CHECK(parse_flag(yes) == true);
  for (const char* no : {"FALSE", "no", "off", "0"}) CHECK(parse_flag(no) == false);
  CHECK_FALSE(parse_flag("maybe").has_value());
}

TEST_CASE("a bad value names the variable, the value and what is allowed") {
  CHECK_THROWS_WITH_AS(
      parse_config({{"THREADS", "4x"}}),
      "LAMELLAR_THREADS=\"4x\" is not valid; allowed: a whole number from 1 to 4096", ConfigError);
  CHECK_THROWS_WITH_AS(parse_config({{"HEAP_MODE", "a\nb"}}),
                       Contains("\"a\\nb\" is not valid; allowed: dynamic, static"), ConfigError);
  Config config = parse_config({});
  config.stack_size = 1;
  CHECK_THROWS_WITH_AS(validated(config), Contains("LAMELLAR_STACK_SIZE"), ConfigError);
}

TEST_CASE("a value whose feature is not built is refused") {
  for (const Setting& setting : settings_table()) {
    const std::string name(setting.name);
    for (const std::string& value : setting.field.unbuilt_values) {
      CHECK_THROWS_WITH_AS(parse_config({{name, value}}), Contains("not in this build"),
                           ConfigError);
    }
  }
}

TEST_CASE("an unknown name is warned about, with the nearest known one") {
  CHECK(unknown_name_warnings({{"THREAD", "2"}, {"THREADS", "2"}}) ==
        std::vector<std::string>{
            "\"LAMELLAR_THREAD\" is not a setting; did you mean LAMELLAR_THREADS?"});
}

TEST_CASE("the manual has each setting with the table's default and values") {
  std::ostringstream file;
  file << std::ifstream(SOURCE_DIR "/docs/settings.md").rdbuf();
  const std::string manual = file.str();
  for (const Setting& setting : settings_table()) {
    std::string row = "`" + std::string(setting.name) + "` | " +
                      std::string(setting.default_value.empty() ? "unset" : setting.default_value) +
                      " | ";
    // The back ends that are allowed depend on the build.
    if (setting.name != "BACKEND") row += setting.field.allowed + " |";
    CHECK_MESSAGE(manual.find(row) != std::string::npos, row);
  }
}

TEST_CASE("Lamellar's names for libfabric select it") {
  if (!features::libfabric) return;
  for (const char* name : {"rofi_c", "ROFI", "libfabric-sys", "libfabric-async", "libfabric"}) {
    CHECK(parse_config({{"BACKEND", name}}).backend == "libfabric");
  }
}

TEST_CASE("a range of ports is two in order, or one") {
  CHECK(parse_config({{"PORT_RANGE", " 7000 - 7010"}}).port_range == "7000-7010");
  CHECK(parse_config({{"PORT_RANGE", "7000"}}).port_range == "7000-7000");
  for (const char* bad : {"7010-7000", "0-10", "1-65536", "7000-", "-7000", "7000:7010", "1-2-3"})
    CHECK_THROWS_WITH_AS(parse_config({{"PORT_RANGE", bad}}), Contains("FIRST-LAST"), ConfigError);
}

TEST_CASE("the store's address is a host and a port") {
  CHECK(parse_config({{"KVS_ADDRESS", " Node-1.example:7000 "}}).kvs_address ==
        "node-1.example:7000");
  CHECK(parse_host_and_port("[fd00::1]:80") ==
        std::pair<std::string, std::uint16_t>("fd00::1", 80));
  for (const char* bad :
       {"node", "node:", ":80", "node:0", "node:65536", "fd00::1:80", "tcp://node:80", "a b:80"}) {
    CHECK_THROWS_WITH_AS(parse_config({{"KVS_ADDRESS", bad}}), Contains("allowed: host:port"),
                         ConfigError);
  }
}
