#include "lib/bootstrap/interfaces.hpp"

#include <doctest/doctest.h>

#include <lamellar/error.hpp>

using namespace lamellar::detail;

namespace {

const std::vector<Interface> crowded{
    {"lo", "127.0.0.1", true},   {"docker0", "172.17.0.1"}, {"br-5f3a9c", "172.18.0.1"},
    {"virbr0", "192.168.122.1"}, {"idrac", "169.254.0.2"},  {"eth0", "fe80::1%eth0"},
    {"eth0", "fd00::5"},         {"eth0", "10.0.0.5"},      {"ib0", "10.1.0.5"},
};

std::string chosen(const std::vector<Interface>& all, const std::vector<std::string>& known,
                   std::string_view wanted = {}) {
  return choose_interface(all, known, wanted).address;
}

}  // namespace

TEST_CASE("the interface is the one that the host's name has, and never a container bridge") {
  CHECK(chosen(crowded, {"10.1.0.5"}) == "10.1.0.5");
  CHECK(chosen(crowded, {"172.17.0.1", "10.1.0.5"}) == "10.1.0.5");
  CHECK(chosen(crowded, {"127.0.0.1", "172.17.0.1"}) == "10.0.0.5");
  CHECK(chosen(crowded, {}) == "10.0.0.5");
  CHECK(chosen({crowded[0]}, {"10.1.0.5"}) == "127.0.0.1");
  CHECK_THROWS_AS(chosen({}, {}), lamellar::ConfigError);
}

TEST_CASE("LAMELLAR_INTERFACE is obeyed, or refused with the names that there are") {
  CHECK(chosen(crowded, {"10.0.0.5"}, "IB0") == "10.1.0.5");
  CHECK(chosen(crowded, {"10.0.0.5"}, "docker0") == "172.17.0.1");
  CHECK(chosen(crowded, {}, "eth0") == "10.0.0.5");
  CHECK_THROWS_WITH_AS(chosen(crowded, {}, "eth1"), doctest::Contains("docker0, eth0, ib0"),
                       lamellar::ConfigError);
}
