#include "lib/world/census.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/interfaces.hpp"
#include "lib/messaging/code_table.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/cpu_mask.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/posix.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

/// Allows for the rounding in a sum of fractions.
constexpr double slack = 1e-6;

Card own_card(const Config& config, const std::string& token) {
  Card card{
      host_name(), {}, {}, allowed_cpus(), config.threads, program_id(), job_wide_settings(config),
      token};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> card.kernel)) card.kernel = card.host;
  // Memory is handed over through an abstract socket, which stays in its network namespace.
  std::error_code ignored;
  card.place = card.host + card.kernel +
               std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
  return card;
}

void require_alike(const Card& first, const Card& other, Pe pe, bool reports) {
  if (other.program != first.program) {
    throw_on_all<Error>(fmt::format("PE {} runs another executable or lamellar library than PE 0; "
                                    "every PE must run the same build",
                                    pe),
                        reports);
  }
  const auto [ours, theirs] = std::ranges::mismatch(first.settings, other.settings);
  if (ours != first.settings.end()) {
    throw_on_all<ConfigError>(
        fmt::format("PE 0 has {} but PE {} has {}; every PE must have the same", *ours, pe,
                    *theirs),
        reports);
  }
}

}  // namespace

std::vector<Card> exchange_cards(Bootstrap& bootstrap, const Config& config,
                                 const std::string& token) {
  std::vector<Card> cards;
  for (const std::string& bytes : bootstrap.all_gather(to_bytes(own_card(config, token)))) {
    cards.push_back(from_bytes<Card>(bytes));
    require_alike(cards.front(), cards.back(), cards.size() - 1, bootstrap.my_pe() == 0);
  }
  return cards;
}

std::vector<Pe> pes_alike(std::span<const Card> cards, Pe pe, std::string Card::* field) {
  std::vector<Pe> pes;
  for (Pe other = 0; other < cards.size(); ++other) {
    if (cards[other].*field == cards[pe].*field) pes.push_back(other);
  }
  return pes;
}

CpuShares::CpuShares(std::span<const Card> cards, std::span<const Pe> pes)
    : sharers_(most_cpus), load_(most_cpus) {
  for (const Pe pe : pes) {
    for (const std::uint16_t cpu : cards[pe].cpus) ++sharers_[cpu];
  }
  for (const Pe pe : pes) {
    const Card& card = cards[pe];
    const double each = static_cast<double>(threads(card)) / static_cast<double>(card.cpus.size());
    for (const std::uint16_t cpu : card.cpus) load_[cpu] += each;
  }
}

std::size_t CpuShares::threads(const Card& card) const {
  if (card.threads != 0) return card.threads;
  double share = slack;
  for (const std::uint16_t cpu : card.cpus) share += 1.0 / static_cast<double>(sharers_[cpu]);
  return std::max<std::size_t>(static_cast<std::size_t>(share), 1);
}

bool CpuShares::oversubscribed(const Card& card) const {
  return std::ranges::any_of(card.cpus,
                             [this](std::uint16_t cpu) { return load_[cpu] > 1 + slack; });
}

}  // namespace lamellar::detail
