#pragma once

#include <atomic>
#include <bit>
#include <concepts>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <lamellar/detail/executor/future_state.hpp>
#include <lamellar/detail/link/pending_op.hpp>
#include <lamellar/detail/messaging/outbox.hpp>
#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {

/// Waits on the caller for the replies to one or more requests, which carry its token.
class ReplySink : public PendingOp {
 public:
  /// `rank` is the replier's.
  virtual void on_reply(Reader& in, Pe rank) = 0;
  virtual void on_error(std::exception_ptr error) noexcept = 0;

 protected:
  explicit ReplySink(Kind kind = Kind::request) : PendingOp(kind) {}
};

/// Takes a token and then what that sink reads.
LAMELLAR_EXPORT extern constinit Handler reply_handler;

/// What the sender of a message waits for.
enum class Awaited : std::uint8_t { nothing, end, result };

/// Where an answer goes, however often `reply_with` passes the work back and forth first.
struct Caller {
  /// The one that sent the message being handled.
  static Caller of(const Delivery& delivery, OpToken token, Awaited awaited) noexcept {
    return {token, delivery.source, delivery.in.team->my_rank, awaited};
  }

  OpToken token;
  Pe world_pe;
  Pe callee;  ///< The rank that it called.
  Awaited awaited;
};

/// Answers a caller that may not be the message's sender.
LAMELLAR_EXPORT void answer(TeamState& team, const Caller& caller, Payload result);

/// Answers with the text of the exception that is being handled, or ends the job with it if
/// nothing is awaited.
LAMELLAR_EXPORT void answer_with_exception(TeamState& team, Pe source, const Caller& caller);

/// Ends the job with an exception's text.
[[noreturn]] LAMELLAR_EXPORT void fail_one_way(Pe source, const std::exception_ptr& error) noexcept;

/// The result travels as a `Wire`, which is either its own type or an array of its bytes.
template <class R, class Wire = Stored<R>>
class SingleReply final : public ValueState<R>, public ReplySink {
 public:
  void on_reply(Reader& in, Pe /*rank*/) override {
    if constexpr (std::same_as<Wire, Stored<R>>) {
      this->value.emplace(decode<Wire>(in));
    } else {
      this->value.emplace(std::bit_cast<R>(decode<Wire>(in)));
    }
    retire();
    this->complete();
  }
  void on_error(std::exception_ptr error) noexcept override {
    this->set_error(std::move(error));
    retire();
    this->complete();
  }
};

/// A future's state that several parts finish together. The starter holds one part, so that it
/// can add more while replies come in. The first error is the one kept.
template <class R>
class JoinedState : public ValueState<R> {
 public:
  /// The caller holds a part, so the count cannot reach zero and relaxed is enough.
  void add_part() noexcept { parts_.fetch_add(1, std::memory_order_relaxed); }

  void finish_part() noexcept {
    // Each part releases its result, and the last acquires them all.
    if (parts_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    if (!this->failed()) {
      try {
        this->value.emplace(join());
      } catch (...) {
        this->set_error(std::current_exception());
      }
    }
    this->complete();
  }

  void fail_part(std::exception_ptr error) noexcept {
    if (!has_error_.exchange(true)) this->set_error(std::move(error));
    finish_part();
  }

 private:
  virtual Stored<R> join() = 0;

  std::atomic<std::size_t> parts_{1};
  std::atomic<bool> has_error_{false};
};

/// One reply of type `Part` from every member, which `Join` turns from a vector into the result.
template <class Part, class R, class Join>
class AllReplies final : public JoinedState<R>, public ReplySink {
 public:
  explicit AllReplies(std::size_t members) : parts_(members) {}

  void on_reply(Reader& in, Pe rank) override {
    parts_[rank].emplace(decode<Part>(in));
    this->finish_part();
  }
  void on_error(std::exception_ptr error) noexcept override { this->fail_part(std::move(error)); }

 private:
  Stored<R> join() override {
    retire();
    if constexpr (std::is_void_v<R>) {
      return {};
    } else {
      std::vector<Part> parts;
      parts.reserve(parts_.size());
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): every member has replied
      for (std::optional<Part>& part : parts_) parts.push_back(std::move(*part));
      return Join{}(std::move(parts));
    }
  }

  std::vector<std::optional<Part>> parts_;
};

}  // namespace lamellar::detail
