#include "backends/cards.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "lib/support/cpu_mask.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

/// The value that a file starts with, or the type's default.
template <class Value = std::string>
Value read_first(const fs::path& path) {
  Value value{};
  std::ifstream(path) >> value;
  return value;
}

/// In order; none if there is no such directory.
std::vector<fs::path> entries_of(const fs::path& directory) {
  std::error_code missing;
  std::vector<fs::path> entries(fs::directory_iterator(directory, missing), {});
  std::ranges::sort(entries);
  return entries;
}

/// The IPv4 network that an interface reaches with no gateway, or else its own name.
std::string network_of(const std::string& interface, const fs::path& root) {
  std::ifstream routes(root / "proc/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::string name;
    std::string destination;
    std::string gateway;
    std::istringstream(line) >> name >> destination >> gateway;
    if (name == interface && gateway == "00000000") return destination;
  }
  return interface;
}

bool is_up(const fs::path& port) {
  constexpr int active = 4;
  return read_first<int>(port / "state") == active;
}

Card card_at(const fs::path& directory) {
  Card card;
  card.name = directory.filename();
  card.cpus = read_cpu_list(directory / "device/local_cpulist");
  for (const fs::path& interface : entries_of(directory / "device/net"))
    card.interfaces.push_back(interface.filename());
  return card;
}

}  // namespace

std::vector<Card> find_cards(const fs::path& root) {
  constexpr std::size_t subnet_prefix_size = 19;  // of a GID, as text
  std::vector<Card> cards;
  for (const fs::path& directory : entries_of(root / "sys/class/infiniband")) {
    for (const fs::path& port : entries_of(directory / "ports")) {
      if (!is_up(port)) continue;
      Card& card = cards.emplace_back(card_at(directory));
      card.port = port.filename();
      card.rate = read_first<double>(port / "rate");
      card.subnet = read_first(port / "link_layer");
      if (card.subnet == "Ethernet") {
        card.interfaces = {read_first(port / "gid_attrs/ndevs/0")};
        card.subnet += network_of(card.interfaces.front(), root);
      } else if (card.subnet == "InfiniBand") {
        card.subnet += read_first(port / "gids/0").substr(0, subnet_prefix_size);
        card.subnet += read_first(port / "sm_lid");
      }
    }
  }
  for (const fs::path& directory : entries_of(root / "sys/class/cxi"))
    cards.emplace_back(card_at(directory)).subnet = "Slingshot";
  return cards;
}

bool is_link_down(const std::string& device, const fs::path& root) {
  const DeviceName name(device);
  std::vector<fs::path> ports = entries_of(root / "sys/class/infiniband" / name.card / "ports");
  if (!name.port.empty())
    std::erase_if(ports, [&](const fs::path& port) { return port.filename() != name.port; });
  return !ports.empty() && std::ranges::none_of(ports, is_up);
}

std::vector<Card> interchangeable(std::span<const Card> cards) {
  std::vector<Card> alike;
  const auto fastest = std::ranges::max_element(cards, {}, &Card::rate);
  std::ranges::copy_if(cards, std::back_inserter(alike), [&](const Card& card) {
    return card.rate == fastest->rate && card.subnet == fastest->subnet;
  });
  return alike;
}

const Card& card_for(std::span<const Card> cards, std::span<const std::uint16_t> cpus,
                     std::size_t rank_on_host) {
  std::vector<const Card*> nearest;
  std::ptrdiff_t most_shared = 0;
  for (const Card& card : cards) {
    const auto shared = std::ranges::count_if(
        cpus, [&](std::uint16_t cpu) { return std::ranges::binary_search(card.cpus, cpu); });
    if (shared > most_shared) nearest.clear();
    most_shared = std::max(most_shared, shared);
    if (shared == most_shared) nearest.push_back(&card);
  }
  return *nearest[rank_on_host % nearest.size()];
}

bool may_pin_freely() {
  static const bool answer = [] {
    rlimit limit{};
    return (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY) ||
           find_cards().empty();
  }();
  return answer;
}

}  // namespace lamellar::detail
