#include "lib/collectives/agreement.hpp"

#include <new>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/error.hpp>

#include "lib/collectives/collectives.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

bool is_out_of_memory(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfMemory&) {
    return true;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

struct FirstFailure : InfallibleOp {
  Agreement operator()(Agreement lower, Agreement higher) const {
    if (lower.failed) return lower;
    higher.count += lower.count;
    return higher;
  }
};

}  // namespace

Agreement agree(TeamState& team, Signature signature, const Outcome& own) {
  Agreement agreement{
      .failed = own.error != nullptr, .rank = team.my_rank, .reason = {}, .count = own.count};
  if (own.error) {
    agreement.out_of_memory = is_out_of_memory(own.error);
    agreement.reason = describe(own.error);
  }
  team.require_member();
  NoSuspendScope::check_wait();
  auto* reduction = new Elementwise(std::move(agreement), FirstFailure{}, TheData{}, team.size);
  team.attribute<Collectives>().start(*reduction, signature, Waiting::at_once,
                                      team.attribute<Collectives>().doubling);
  return Future<Agreement>(reduction).get();
}

std::uint64_t on_all(TeamState& team, Signature signature, FunctionRef<std::uint64_t()> work) {
  NoSuspendScope::check_wait();
  Outcome own;
  try {
    own.count = work();
  } catch (...) {
    own.error = std::current_exception();
  }
  const Agreement agreement = agree(team, signature, own);
  if (own.error) std::rethrow_exception(own.error);
  if (agreement.failed) {
    throw Error(fmt::format("{} failed on PE {}: {}", name_of(signature.call), agreement.rank,
                            agreement.reason));
  }
  return agreement.count;
}

void require_same(TeamState& team, Call call,
                  std::initializer_list<std::pair<const char*, std::uint64_t>> numbers) {
  // Each number as its least and its greatest, with the ranks that gave them.
  struct Spread {
    std::array<std::uint64_t, 2> least;
    std::array<std::uint64_t, 2> most;
  };
  std::vector<Spread> own;
  for (const auto& [name, number] : numbers)
    own.push_back({{number, team.my_rank}, {number, team.my_rank}});
  const auto widen = [](const Spread& one, const Spread& other) {
    return Spread{std::min(one.least, other.least), std::max(one.most, other.most)};
  };
  const auto* named = numbers.begin();
  for (const auto& [least, most] : all_reduce_now(team, std::move(own), widen, call)) {
    if (least[0] != most[0]) {
      rethrow_at(std::make_exception_ptr(CollectiveMismatch(
          fmt::format("PE {} called {} with {} {} but PE {} with {}", least[1], name_of(call),
                      least[0], named->first, most[1], most[0]))));
    }
    ++named;
  }
}

}  // namespace lamellar::detail
