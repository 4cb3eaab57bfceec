#include "lib/collectives/agreement.hpp"

#include <new>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/elementwise.hpp>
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
  Verdict operator()(Verdict lower, Verdict higher) const {
    if (lower.failed) return lower;
    higher.count += lower.count;
    return higher;
  }
};

}  // namespace

Verdict agree(Group& group, Signature signature, const Outcome& own) {
  Verdict verdict{
      .failed = own.error != nullptr, .rank = group.my_rank, .reason = {}, .count = own.count};
  if (own.error) {
    verdict.out_of_memory = is_out_of_memory(own.error);
    verdict.reason = describe(own.error);
  }
  group.require_member();
  Critical::check_wait();
  auto* reduction = new Elementwise(std::move(verdict), FirstFailure{}, TheData{}, group.size);
  group.collectives->start(*reduction, signature, Waiting::at_once, group.collectives->doubling);
  return Future<Verdict>(reduction).get();
}

std::uint64_t on_all(Group& group, Signature signature, FunctionRef<std::uint64_t()> work) {
  Critical::check_wait();
  Outcome own;
  try {
    own.count = work();
  } catch (...) {
    own.error = std::current_exception();
  }
  const Verdict verdict = agree(group, signature, own);
  if (own.error) std::rethrow_exception(own.error);
  if (verdict.failed) {
    throw Error(fmt::format("{} failed on PE {}: {}", name_of(signature.call), verdict.rank,
                            verdict.reason));
  }
  return verdict.count;
}

void require_same(Group& group, Call call,
                  std::initializer_list<std::pair<const char*, std::uint64_t>> numbers) {
  // Each number as its least and its greatest, with the ranks that gave them.
  struct Spread {
    std::array<std::uint64_t, 2> least;
    std::array<std::uint64_t, 2> most;
  };
  std::vector<Spread> own;
  for (const auto& [name, number] : numbers)
    own.push_back({{number, group.my_rank}, {number, group.my_rank}});
  const auto widen = [](const Spread& one, const Spread& other) {
    return Spread{std::min(one.least, other.least), std::max(one.most, other.most)};
  };
  const auto* named = numbers.begin();
  for (const auto& [least, most] : all_reduce_now(group, std::move(own), widen, call)) {
    if (least[0] != most[0]) {
      throw CollectiveMismatch(fmt::format("PE {} called {} with {} {} but PE {} with {}", least[1],
                                           name_of(call), least[0], named->first, most[1],
                                           most[0]));
    }
    ++named;
  }
}

}  // namespace lamellar::detail
