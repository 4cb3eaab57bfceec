#include "lib/collectives/barrier.hpp"

#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/collectives/collectives.hpp"

namespace lamellar::detail {
namespace {

class Barrier : public Collective {
 public:
  void write(Writer& /*out*/, Slice /*slice*/) const final {}
  void merge(Reader& /*in*/, Slice /*slice*/, Merge /*merge*/) final {}

  void start(Group& group, const Signature& signature, Waiting waiting) {
    group.messenger->flush_all();
    group.collectives->start(*this, signature, waiting, group.collectives->dissemination);
  }

 protected:
  ~Barrier() = default;
};

struct FutureBarrier final : ValueState<void>, Barrier {
  void finish(std::exception_ptr error) noexcept override {
    set_error(std::move(error));
    complete();
  }
};

/// Spares a future's allocation and atomic operations, which show in a barrier on shared memory.
struct BlockingBarrier final : Barrier {
  void finish(std::exception_ptr outcome) noexcept override {
    error = std::move(outcome);
    waiter.wake();
  }

  Waiter waiter;
  std::exception_ptr error;
};

}  // namespace

void barrier(Group& group, const Signature& signature) {
  group.require_member();
  BlockingBarrier barrier;
  barrier.start(group, signature, Waiting::at_once);
  barrier.waiter.wait();
  if (barrier.error) std::rethrow_exception(barrier.error);
}

Future<void> async_barrier(Group& group) {
  group.require_member();
  Critical::check_send();
  auto* barrier = new FutureBarrier;
  barrier->start(group, {}, Waiting::later);
  return Future<void>(barrier);
}

void refuse(Group& group, const Signature& signature, const std::string& reason) {
  barrier(group, signature);
  throw Error(reason);
}

void fail_call(Group& group, const Signature& signature) {
  group.require_member();
  group.collectives->fail_next(signature);
}

void check_call(Group& group, const Signature& signature) {
  group.require_member();
  Critical::check_send();
  if (signature.call == Call::all_to_all && signature.size != group.size) {
    refuse(group, signature,
           fmt::format("all_to_all needs one entry for each of the {} members, not {}", group.size,
                       signature.size));
  }
  if (signature.root < group.size) return;
  refuse(group, signature,
         fmt::format("there is no PE {} to be the root of {}: the team has PEs 0 to {}",
                     static_cast<std::ptrdiff_t>(signature.root), name_of(signature.call),
                     group.size - 1));
}

}  // namespace lamellar::detail
