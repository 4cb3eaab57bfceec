#include "lib/collectives/agreement.hpp"

#include <new>
#include <utility>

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

Verdict first_failure(Verdict lower, Verdict higher) {
  if (lower.failed) return lower;
  higher.count += lower.count;
  return higher;
}

}  // namespace

Verdict agree(Group& group, Signature signature, const Outcome& own) {
  Verdict verdict{
      .failed = own.error != nullptr, .rank = group.my_rank, .reason = {}, .count = own.count};
  if (own.error) {
    verdict.out_of_memory = is_out_of_memory(own.error);
    verdict.reason = describe(own.error);
  }
  group.require_member();
  auto* reduction = new Elementwise(std::move(verdict), &first_failure, TheData{}, group.size);
  group.collectives->start(*reduction, signature, Waiting::at_once, group.collectives->doubling);
  return Future<Verdict>(reduction).get();
}

}  // namespace lamellar::detail
