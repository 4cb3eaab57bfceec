#include "lib/world/census.hpp"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include <lamellar/detail/codec.hpp>
#include <lamellar/error.hpp>

#include "lib/messaging/code_table.hpp"
#include "lib/support/posix.hpp"
#include "lib/support/settings.hpp"

namespace lamellar::detail {
namespace {

/// Linux numbers no more CPUs than this.
constexpr std::size_t most_cpus = 8192;

/// Allows for the rounding in a sum of fractions.
constexpr double slack = 1e-6;

std::vector<std::uint16_t> allowed_cpus() {
  std::array<cpu_set_t, most_cpus / CPU_SETSIZE> mask{};
  checked(sched_getaffinity(0, sizeof mask, mask.data()), "read the CPU mask");
  std::vector<std::uint16_t> cpus;
  for (std::uint16_t cpu = 0; cpu < most_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::string host_name() {
  utsname system{};
  checked(uname(&system), "read the host's name");
  return system.nodename;
}

std::string to_bytes(const Card& card) {
  std::vector<Pinnable*> no_pins;
  Writer measure(no_pins);
  encode(measure, card);
  std::string bytes(measure.size(), '\0');
  Writer out(std::as_writable_bytes(std::span(bytes)));
  encode(out, card);
  return bytes;
}

void require_alike(const Card& first, const Card& other, Pe pe) {
  if (other.program != first.program) {
    throw Error(
        fmt::format("PE {} runs another executable or lamellar library than PE 0; every "
                    "PE must run the same build",
                    pe));
  }
  const auto [ours, theirs] = std::ranges::mismatch(first.settings, other.settings);
  if (ours != first.settings.end()) {
    throw ConfigError(fmt::format("PE 0 has {} but PE {} has {}; every PE must have the same",
                                  *ours, pe, *theirs));
  }
}

}  // namespace

std::vector<Card> exchange_cards(Bootstrap& bootstrap, const Config& config) {
  const Card own{
      host_name(),   allowed_cpus(), config.threads, program_id(), job_wide_settings(config),
      random_token()};
  std::vector<Card> cards;
  for (const std::string& bytes : bootstrap.all_gather(to_bytes(own))) {
    Reader in(std::as_bytes(std::span(bytes)));
    cards.push_back(decode<Card>(in));
    require_alike(cards.front(), cards.back(), cards.size() - 1);
  }
  return cards;
}

std::vector<Pe> neighbours(std::span<const Card> cards, Pe pe) {
  std::vector<Pe> pes;
  for (Pe other = 0; other < cards.size(); ++other) {
    if (cards[other].host == cards[pe].host) pes.push_back(other);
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
