// Takes a batch operation to the owners of its elements, and its results back.
#include <atomic>
#include <memory>
#include <vector>

#include "backends/lamella.hpp"
#include "lib/containers/array/array_lock.hpp"
#include "lib/containers/array/bucket_message.hpp"
#include "lib/containers/array/bucketing.hpp"
#include "lib/containers/array/combined_batch.hpp"
#include "lib/containers/array/stripes.hpp"
#include "lib/link/pending_ops.hpp"
#include "lib/messaging/joined.hpp"
#include "lib/objects/input_snapshot.hpp"

namespace lamellar::detail {
namespace {

/// Followed by the offsets and the operands.
struct BucketHead {
  OpToken token;
  ObjectId array;
  std::uint64_t first;
  std::uint32_t count;
  std::uint32_t width;
};

std::size_t operand_bytes(const Operation& operation, std::size_t count) {
  return detail::operand_bytes(operation.operand_size, operation.has_operand_each, count);
}

/// The caller's own share is rounded as the other owners' handlers round theirs.
std::optional<FloatModeScope> as_handlers_round(const ArrayPart& part, const Operation& operation) {
  if (operation.access() != Access::write) return std::nullopt;
  return std::optional<FloatModeScope>(
      std::in_place, part.team_state().attribute<Messenger>().executor().float_mode());
}

/// Ends one bucket of a batch on the caller, and gives it the bucket's results.
class BucketReply final : public ReplySink {
 public:
  BucketReply(Joined& batch, const Bucket& bucket, std::byte* results, std::size_t result_size)
      : batch_(batch), results_(results), result_size_(result_size), count_(bucket.offsets.count) {
    if (result_size != 0) origins_.assign(bucket.origins.begin(), bucket.origins.end());
  }

  void on_reply(Reader& in, Pe /*rank*/) override {
    if (result_size_ != 0) {
      copy_values(origins_, count_, result_size_,
                  [from = in.take(count_ * result_size_), to = results_](
                      std::size_t in_bucket, std::size_t in_list, std::size_t bytes) {
                    std::memcpy(to + in_list, from + in_bucket, bytes);
                  });
    }
    batch_.finish_part();
  }
  void on_error(std::exception_ptr error) noexcept override { batch_.fail_part(std::move(error)); }

 private:
  Joined& batch_;
  std::byte* results_;
  std::size_t result_size_;
  std::size_t count_;
  std::vector<std::uint32_t> origins_;
};

class BatchCall {
 public:
  BatchCall(ArrayRef array, const Operation& operation, const Handler& handler, void* results)
      : array_(array),
        operation_(operation),
        handler_(handler),
        results_(static_cast<std::byte*>(results)) {}

  Future<void> start(const Indices& indices, const std::byte* operands) const {
    const std::size_t value_size =
        std::max(operation_.has_operand_each ? operation_.operand_size : 0, operation_.result_size);
    const auto rounding = as_handlers_round(array_.part, operation_);
    return join_parts([&](Joined& state) {
      for_each_bucket(array_, indices, value_size != 0 ? Origins::kept : Origins::dropped,
                      value_size, [&](const Bucket& bucket) { deliver(bucket, operands, state); });
    });
  }

 private:
  void deliver(const Bucket& bucket, const std::byte* operands, Joined& state) const {
    if (operation_.has_operand_each) operands += bucket.first_origin * operation_.operand_size;
    const Work work{array_.part.data, bucket.offsets, operands,
                    results_ + bucket.first_origin * operation_.result_size,
                    bucket.origins.empty() ? nullptr : bucket.origins.data()};
    if (bucket.owner != array_.part.team_state().my_rank ||
        NoSuspendScope::forbids(LockRank::array_part) ||
        !try_apply(array_.part, operation_, work, bucket.stripes))
      send(bucket, work, state);
  }

  void send(const Bucket& bucket, const Work& work, Joined& state) const {
    ArrayPart& part = array_.part;
    const Offsets& offsets = bucket.offsets;
    const Pe owner = part.team_state().world_pes[bucket.owner];
    if (part.kind == ArrayKind::local_lock)
      LockBacklog::of(part).wait_for_room(owner, priority_on_owner(operation_.access()));
    auto reply = std::make_unique<BucketReply>(state, bucket, work.results, operation_.result_size);
    const BucketHead head{reply->token(), part.id(), offsets.first,
                          static_cast<std::uint32_t>(offsets.count),
                          static_cast<std::uint32_t>(offsets.width)};
    const auto write = [&](Writer& out) {
      out.pin(part);
      encode(out, head);
      write_bucket(out, bucket, {work.operands, operation_.operand_size},
                   operation_.has_operand_each);
    };
    give_to_table(std::move(reply));
    state.add_part();
    try {
      send_payload(part.team_state(), owner, handler_, write);
    } catch (...) {
      const AnsweredOp never_sent(head.token);
      state.finish_part();
      throw;
    }
  }

  ArrayRef array_;
  const Operation& operation_;
  const Handler& handler_;
  std::byte* results_;
};

/// Calls `answer`, which runs the operators of the element type, and sends back what it throws.
void answer_or_fail(ArrayPart& part, Pe source, const BucketHead& head,
                    FunctionRef<void()> answer) {
  try {
    answer();
  } catch (...) {
    TeamState& team = part.team_state();
    answer_with_exception(team, source, {head.token, source, team.my_rank, Awaited::result});
  }
}

/// Applies a bucket that has arrived, and answers. `apply` is called exactly once.
void answer_bucket(ArrayPart& part, Pe source, const Operation& operation, const BucketHead& head,
                   const std::byte* body, FunctionRef<void(const Work&)> apply) {
  Work work{part.data,
            {body, head.count, head.width, head.first},
            body + std::size_t{head.count} * head.width,
            nullptr,
            nullptr};
  if (operation.result_size == 0) {
    apply(work);
    return send(part.team_state(), source, reply_handler, head.token);
  }
  // The results are gathered straight into the reply.
  send_payload(part.team_state(), source, reply_handler, [&](Writer& out) {
    encode(out, head.token);
    work.results = out.claim(head.count * operation.result_size);
    if (work.results != nullptr) apply(work);
  });
}

/// The same on a LocalLockArray, where a guard may be in the way, and the bucket must then be kept.
void answer_or_queue(ArrayPart& part, Pe source, const Operation& operation, const BucketHead& head,
                     Bytes body) {
  std::vector<std::byte> results(head.count * operation.result_size);
  const Work work{part.data,
                  {body.data(), head.count, head.width, head.first},
                  body.data() + std::size_t{head.count} * head.width,
                  results.data(),
                  nullptr};
  if (try_apply(part, operation, work)) {
    return answer_bucket(part, source, operation, head, body.data(),
                         [&](const Work& reply) { std::ranges::copy(results, reply.results); });
  }
  under_lock(part, queued_on_owner(operation.access(), source, body.size() + results.size()),
             [&part, source, &operation, head, kept = std::vector(body.begin(), body.end())] {
               answer_or_fail(part, source, head, [&] {
                 answer_bucket(part, source, operation, head, kept.data(),
                               [&](const Work& admitted) { try_apply(part, operation, admitted); });
               });
               return ready_future<void>();
             })
      .detach();
}

std::vector<std::byte> copy_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace

Future<void> start_batch(ArrayRef array, const Operation& operation, const Handler& handler,
                         Indices indices, const void* operands, void* results) {
  NoSuspendScope::check_send();
  const InputSnapshot own_indices(array.part, indices.data, indices.bytes().size());
  indices.data = own_indices.data();
  const InputSnapshot own_operands(array.part, operands, operand_bytes(operation, indices.count));
  if (is_worth_combining(array, operation, indices)) {
    return start_combined_batch(array, operation, handler, indices, own_operands.data(),
                                static_cast<std::byte*>(results));
  }
  check_range(array, indices);
  const bool holds_guard = check_own_guard(array.part, operation.access());
  if (indices.count == 0) return ready_future<void>();
  const BatchCall batch(array, operation, handler, results);
  if (array.part.kind != ArrayKind::global_lock) return batch.start(indices, own_operands.data());
  return under_team_lock(array.part, operation.access(), holds_guard,
                         own_indices.bytes().size() + own_operands.bytes().size() +
                             indices.count * operation.result_size,
                         [batch, indices, kept_indices = copy_of(own_indices.bytes()),
                          kept_operands = copy_of(own_operands.bytes())]() mutable {
                           indices.data = kept_indices.data();
                           return batch.start(indices, kept_operands.data());
                         });
}

void apply_element(ArrayPart& part, const Operation& operation, std::size_t offset,
                   const void* operand, void* result) {
  LAMELLAR_ASSERT(!has_guards(part.kind));
  const Offsets one{reinterpret_cast<const std::byte*>(&offset), 1, sizeof offset};
  try_apply(part, operation,
            {part.data, one, static_cast<const std::byte*>(operand),
             static_cast<std::byte*>(result), nullptr});
}

bool try_apply_own_element(ArrayPart& part, const Operation& operation, std::size_t offset,
                           const void* operand, void* result) {
  if (NoSuspendScope::forbids(LockRank::array_part)) return false;
  const auto rounding = as_handlers_round(part, operation);
  apply_element(part, operation, offset, operand, result);
  return true;
}

void serve_batches(Delivery& delivery, const Operation& operation) {
  Reader& in = delivery.in;
  while (delivery.more()) {
    const auto head = decode<BucketHead>(in);
    auto& part = static_cast<ArrayPart&>(*in.pinned(head.array));
    const std::size_t size =
        std::size_t{head.count} * head.width + operand_bytes(operation, head.count);
    const Bytes body(in.take(size), size);
    delivery.count_in_place();
    answer_or_fail(part, delivery.source, head, [&] {
      if (part.kind == ArrayKind::local_lock)
        return answer_or_queue(part, delivery.source, operation, head, body);
      answer_bucket(part, delivery.source, operation, head, body.data(),
                    [&](const Work& work) { try_apply(part, operation, work); });
    });
  }
}

}  // namespace lamellar::detail
