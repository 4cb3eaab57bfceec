// One-sided reductions, as a tree over the members in rank order. A member answers from a task that
// starts once its subtree has answered, so nothing waits on a thread that may go away.
#include <memory>
#include <vector>

#include <lamellar/detail/containers/array_operation.hpp>
#include <lamellar/detail/messaging/reply.hpp>
#include <lamellar/detail/support/pairwise.hpp>

#include "lib/containers/array/array_lock.hpp"
#include "lib/objects/registry.hpp"

namespace lamellar::detail {
namespace {

constexpr std::size_t fan_out = 4;

struct FoldHead {
  OpToken token;
  ObjectId array;
  View view;
  Slice ranks;  ///< The receiver's is the first.
};

/// One reduction, as one member sees it.
struct Node {
  ArrayRef array;
  const Fold& fold;
  const Handler& handler;
  std::vector<std::byte> function;
  /// A copy, since the last answer may come after the array has gone.
  FloatMode float_mode = array.part.registry().messenger().executor().float_mode();

  void join(Partial& lower, Partial higher) const {
    if (lower.empty()) {
      lower = std::move(higher);
    } else if (!higher.empty()) {
      const FloatModeScope mode(float_mode);
      fold.join(function.data(), lower, higher);
    }
  }

  [[nodiscard]] Partial of_own() const {
    const FloatModeScope mode(float_mode);
    ArrayPart& part = array.part;
    if (part.kind == ArrayKind::local_lock) part.wait_for_admitted();
    const View own = array.own();
    const std::size_t at_once =
        std::max<std::size_t>((std::size_t{16} << 10) / part.element_size, 1);
    const auto joined = [this](Partial lower, Partial higher) {
      join(lower, std::move(higher));
      return lower;
    };
    Pairwise<Partial, decltype(joined)> all(joined);
    std::vector<std::byte> copy;
    for (std::size_t done = 0; done < own.size; done += at_once) {
      const std::size_t count = std::min(at_once, own.size - done);
      const std::byte* elements = part.data + (own.begin + done) * part.element_size;
      // The function is the user's, and so does not run under the lock.
      if (part.kind == ArrayKind::atomic) {
        copy.clear();
        part.lock.for_each_piece(own.begin + done, count, [&](std::size_t at, std::size_t length) {
          const std::byte* const piece = part.data + at * part.element_size;
          copy.insert(copy.end(), piece, piece + length * part.element_size);
        });
        elements = copy.data();
      }
      all.add(fold.of_elements(function.data(), elements, count));
    }
    return all.finish({});
  }

  /// Asks the first member of each of a few groups of these ranks.
  void ask(Slice ranks, std::vector<Future<Partial>>& parts) const {
    TeamState& team = array.part.team_state();
    const std::size_t groups = std::min<std::size_t>(fan_out, ranks.size());
    for (std::size_t i = 0; i < groups; ++i) {
      const Slice share = Slice::share(ranks.size(), groups, i);
      auto reply = std::make_unique<SingleReply<Partial>>();
      const FoldHead head{reply->token(),
                          array.part.id(),
                          array.view,
                          {ranks.begin + share.begin, ranks.begin + share.end}};
      send_payload(team, team.world_pes[head.ranks.begin], handler, [&](Writer& out) {
        out.pin(array.part);
        encode(out, head);
        encode(out, function);
      });
      parts.emplace_back(reply.release());
    }
  }

  [[nodiscard]] Future<Partial> joined(std::vector<Future<Partial>> parts) const {
    return transform(when_all(std::move(parts)), [self = *this](std::vector<Partial> partials) {
      Partial all;
      for (Partial& partial : partials) self.join(all, std::move(partial));
      return all;
    });
  }
};

/// The result of the future that `start` gives, where `queue` calls that once it has a lock.
template <class Start, class Queue>
Future<Partial> with_result(Start start, Queue queue) {
  const auto result = std::make_shared<Partial>();
  Future<void> done = queue([result, start] {
    return transform(start(), [result](Partial partial) { *result = std::move(partial); });
  });
  return transform(std::move(done), [result] { return std::move(*result); });
}

/// Answers a request, from a task, once a future is ready. It frees itself.
class LateAnswer final : Continuation, Task {
 public:
  LateAnswer(ArrayPart& part, const Caller& caller, Future<Partial> result)
      : part_(part), caller_(caller), result_(std::move(result)) {
    part.pin();
    state_of(result_).when_ready(*this);
  }

 private:
  void on_ready() noexcept override {
    part_.registry().messenger().spawner().begin_urgent_task(*this);
  }

  void run() noexcept override {
    try {
      send(part_.team_state(), caller_.world_pe, reply_handler, caller_.token, result_.get());
    } catch (...) {
      answer_with_exception(part_.team_state(), caller_.world_pe, caller_);
    }
    TaskHost& host = part_.registry().messenger().spawner();
    part_.unpin();
    delete this;
    host.end_task();
  }

  ArrayPart& part_;
  Caller caller_;
  Future<Partial> result_;
};

}  // namespace

Future<Partial> start_fold(ArrayRef array, const Fold& fold, const Handler& handler,
                           std::span<const std::byte> function) {
  NoSuspendScope::check_send();
  const bool holds_guard = check_own_guard(array.part, Access::read);
  const auto start = [node = Node{array, fold, handler, {function.begin(), function.end()}}] {
    std::vector<Future<Partial>> parts;
    node.ask({0, node.array.part.team_state().size}, parts);
    return node.joined(std::move(parts));
  };
  ArrayPart& part = array.part;
  if (part.kind == ArrayKind::global_lock) {
    return with_result(start, [&](auto work) {
      return under_team_lock(part, Access::read, holds_guard, 0, work);
    });
  }
  if (part.kind != ArrayKind::local_lock) return start();
  // Any member may have to queue it, and knows only its parent in the tree. So it counts here.
  const Pe my_pe = part.registry().world().my_rank;
  LockBacklog::of(part).wait_for_room(my_pe, Priority::urgent);
  struct Counted {
    Handle array;
    LockBacklog::Entry entry;
  };
  // NOLINTNEXTLINE(modernize-make-unique): an Entry cannot be moved
  std::unique_ptr<Counted> counted(
      new Counted{hold(&part), {part, Priority::urgent, fan_out * 1024, my_pe}});
  return transform(start(), [counted = std::move(counted)](Partial all) { return all; });
}

void serve_folds(Delivery& delivery, const Fold& fold, const Handler& handler) {
  while (delivery.more()) {
    const auto head = decode<FoldHead>(delivery.in);
    auto& part = static_cast<ArrayPart&>(*delivery.in.pinned(head.array));
    const Node node{{part, head.view}, fold, handler, decode<std::vector<std::byte>>(delivery.in)};
    delivery.count();
    std::vector<Future<Partial>> parts(1);
    node.ask({head.ranks.begin + 1, head.ranks.end}, parts);
    // Its children work while it does.
    if (parts.size() > 1) part.registry().messenger().flush(*Worker::current());
    const auto own = [node] {
      return transform(ready_future<void>(), [&node] { return node.of_own(); });
    };
    const auto queue = [&](auto work) {
      return under_lock(part, queued_on_owner(Access::read, delivery.source, 0), work);
    };
    parts.front() = part.kind == ArrayKind::local_lock ? with_result(own, queue) : own();
    new LateAnswer(part, Caller::of(delivery, head.token, Awaited::result),
                   node.joined(std::move(parts)));
  }
}

}  // namespace lamellar::detail
