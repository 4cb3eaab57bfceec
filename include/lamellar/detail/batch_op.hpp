#pragma once

#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/reply.hpp>
#include <lamellar/detail/routing.hpp>
#include <lamellar/future.hpp>

// Every operation on many elements, for every kind of array: bucket the indices by owner, apply
// this PE's buckets at once, send the others, and put any results back in the order of the input.
namespace lamellar::detail {

/// What goes with a batch's indices.
enum class Operands : std::uint8_t { none, one, each };

/// Stands for the operation of a load, which changes nothing.
struct NoChange {};

/// Ends one bucket of a batch on the caller, and gives it the bucket's results if it has any.
template <class T, class R>
class BucketReply final : public ReplySink {
 public:
  BucketReply(JoinedState<R>& batch, T* results, std::span<const std::uint32_t> origins)
      : batch_(batch), results_(results), origins_(origins.begin(), origins.end()) {}

  void on_reply(Reader& in, Pe /*rank*/) override {
    const std::byte* values = in.take(origins_.size() * sizeof(T));
    T* const results = results_;
    for (const std::uint32_t origin : origins_) {
      std::memcpy(static_cast<void*>(results + origin), values, sizeof(T));
      values += sizeof(T);
    }
    end().finish_part();
  }
  void on_error(std::exception_ptr error) noexcept override { end().fail_part(std::move(error)); }

 private:
  JoinedState<R>& end() noexcept {
    JoinedState<R>& batch = batch_;
    delete this;
    return batch;
  }

  JoinedState<R>& batch_;
  T* results_;
  std::vector<std::uint32_t> origins_;
};

/// The state of a batch's future, with the memory for its results if it owns any.
template <class R, class Results = Stored<R>>
class BatchState final : public JoinedState<R> {
 public:
  Results results{};

 private:
  Stored<R> join() override {
    if constexpr (std::same_as<Results, Stored<R>>) {
      return std::move(results);
    } else {
      return R(results.begin(), results.end());
    }
  }
};

/// `Op` gives an element's new value from its old one and the operand. With `Fetch`, the old
/// values are the results.
template <class T, class Op, Operands Given, bool Fetch>
class BatchOp {
 public:
  /// Has read `indices` and `operands` when it returns; writes `results` until the future is ready.
  template <class R, class Results>
  static Future<R> start(ArrayPart& part, Indices indices, const T* operands, T* results,
                         std::unique_ptr<BatchState<R, Results>> state) {
    constexpr bool by_position = Fetch || Given == Operands::each;
    bool begun = false;
    try {
      route(part, indices, by_position ? Origins::kept : Origins::dropped,
            by_position ? sizeof(T) : 0, [&](const Bucket& bucket) {
              begun = true;
              const T* first_operand =
                  operands + (Given == Operands::each ? bucket.first_origin : 0);
              T* first_result = results + (Fetch ? bucket.first_origin : 0);
              if (bucket.owner == part.group().my_rank) {
                apply_here(part, bucket, first_operand, first_result);
              } else {
                send_bucket(part, bucket, first_operand, first_result,
                            static_cast<JoinedState<R>&>(*state));
              }
            });
      state->finish_part();
    } catch (...) {
      if (!begun) throw;
      state->fail_part(std::current_exception());
    }
    return Future<R>(state.release());
  }

 private:
  /// Followed by the offsets and the operands.
  struct Head {
    ReplyToken token;
    ObjectId array;
    std::uint32_t count;
    std::uint32_t width;
  };

  template <class OperandAt, class Keep>
  [[gnu::always_inline]] static void apply(ArrayPart& part, Offsets offsets, OperandAt operand_at,
                                           Keep keep) {
    T* const elements = part.elements<T>().data();
    const std::lock_guard lock(part.lock);
    offsets.for_each([=](std::size_t i, std::size_t offset) {
      if constexpr (Fetch) keep(i, elements[offset]);
      if constexpr (Given != Operands::none)
        elements[offset] = Op{}(elements[offset], operand_at(i));
    });
  }

  static void apply_here(ArrayPart& part, const Bucket& bucket, const T* operands, T* results) {
    const std::uint32_t* const origins = bucket.origins.data();
    const auto keep = [=](std::size_t i, const T& old) { results[origins[i]] = old; };
    if constexpr (Given == Operands::one) {
      apply(part, bucket.offsets, [operand = *operands](std::size_t) { return operand; }, keep);
    } else {
      apply(part, bucket.offsets, [=](std::size_t i) { return operands[origins[i]]; }, keep);
    }
  }

  static constexpr std::size_t operand_bytes(std::size_t count) {
    return sizeof(T) * (Given == Operands::each ? count : Given == Operands::one ? 1 : 0);
  }

  template <class R>
  static void send_bucket(ArrayPart& part, const Bucket& bucket, const T* operands, T* results,
                          JoinedState<R>& state) {
    const Offsets& offsets = bucket.offsets;
    auto reply = std::make_unique<BucketReply<T, R>>(
        state, results, bucket.origins.first(Fetch ? offsets.count : 0));
    const Head head{reply->token(), part.id(), static_cast<std::uint32_t>(offsets.count),
                    static_cast<std::uint32_t>(offsets.width)};
    const auto write = [&](Writer& out) {
      out.pin(part);
      encode(out, head);
      out.write(offsets.data, offsets.count * offsets.width);
      if constexpr (Given != Operands::each) {
        out.write(operands, operand_bytes(offsets.count));
      } else if (std::byte* at = out.claim(operand_bytes(offsets.count))) {
        for (const std::uint32_t origin : bucket.origins) {
          std::memcpy(std::exchange(at, at + sizeof(T)), operands + origin, sizeof(T));
        }
      }
    };
    state.add_part();
    try {
      send_payload(part.group(), part.group().world_pes[bucket.owner],
                   handler_for<&run, RunKind::request>, write);
    } catch (...) {
      state.finish_part();
      throw;
    }
    reply.release();  // NOLINT(bugprone-unused-return-value): it frees itself
  }

  static void run(Delivery& delivery) {
    Reader& in = delivery.in;
    while (delivery.more()) {
      const auto head = decode<Head>(in);
      auto& part = static_cast<ArrayPart&>(*in.pinned(head.array));
      const Offsets offsets{in.take(std::size_t{head.count} * head.width), head.count, head.width};
      const std::byte* const operands = in.take(operand_bytes(head.count));
      delivery.count_in_place();

      const auto apply_into = [&](std::byte* results) {
        const auto keep = [=](std::size_t i, const T& old) {
          std::memcpy(results + i * sizeof(T), &old, sizeof(T));
        };
        if constexpr (Given == Operands::one) {
          apply(
              part, offsets, [operand = load_bytes<T>(operands)](std::size_t) { return operand; },
              keep);
        } else {
          apply(
              part, offsets, [=](std::size_t i) { return load_bytes<T>(operands + i * sizeof(T)); },
              keep);
        }
      };
      if constexpr (Fetch) {
        // The results are gathered straight into the reply, which is written exactly once.
        send_payload(*in.group, delivery.source, reply_handler, [&](Writer& out) {
          encode(out, head.token);
          if (std::byte* results = out.claim(head.count * sizeof(T))) apply_into(results);
        });
      } else {
        apply_into(nullptr);
        send(*in.group, delivery.source, reply_handler, head.token);
      }
    }
  }
};

}  // namespace lamellar::detail
