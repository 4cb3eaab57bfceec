// An operation on one element that gives a future. It is a request of fixed size, so it needs no
// bucket, and a run of them is written and read inline.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <type_traits>

#include <lamellar/detail/containers/array_kernels.hpp>
#include <lamellar/detail/containers/element_cursor.hpp>
#include <lamellar/detail/containers/lookahead.hpp>
#include <lamellar/detail/messaging/reply.hpp>

namespace lamellar::detail {

/// An operation that may have to queue behind a guard, or whose element is too large to copy about
/// on a stack, goes as a batch of one instead.
template <class T, ArrayKind Kind>
concept FitsElementRequest = !has_guards(Kind) && sizeof(T) <= 64;

/// Elements travel as their bytes, even if they are pointers or have a `serialize`.
template <class T>
using BytesOf = std::conditional_t<std::same_as<T, Unit>, Unit, std::array<std::byte, sizeof(T)>>;

template <class T, class Change, bool Fetch>
class ElementRequest : public RuntimeHandler {
  using Operand = typename Change::Operand;
  using Result = std::conditional_t<Fetch, ResultOfChange<T, Change>, void>;
  using OperandBytes = BytesOf<Operand>;
  using ResultBytes = BytesOf<Stored<Result>>;

 public:
  /// Throws Error only where the caller may not send.
  static Future<Result> start(ArrayPart& part, Location place, const Operand& given) {
    NoSuspendScope::check_send();
    TeamState& team = part.team_state();
    const auto operand = std::bit_cast<OperandBytes>(given);
    auto reply = std::make_unique_for_overwrite<SingleReply<Result, ResultBytes>>();
    try {
      ResultBytes result{};
      if (place.owner == team.my_rank &&
          try_apply_own_element(part, operation, place.offset, &operand, &result)) {
        Reader own(std::as_bytes(std::span(&result, 1)));
        reply->on_reply(own, team.my_rank);
      } else {
        send(team, team.member(place.owner), handler_for<&serve, RunKind::request, ElementRequest>,
             Handle(Handle::Lent{&part}), place.offset, reply->token(), operand);
      }
    } catch (...) {
      reply->on_error(std::current_exception());
    }
    return Future<Result>(reply.release());
  }

 private:
  static constexpr const Operation& operation = operation_of<T, Change, false, Fetch, std::size_t>;

  static void serve(Delivery& delivery) {
    Reader& in = delivery.in;
    while (delivery.more()) {
      const auto id = load_bytes<ObjectId>(in.at);
      auto& part = static_cast<ArrayPart&>(*in.pinned(id));
      const ElementCursor<T> cursor(part);
      // Each takes its lock anew, but once they are grouped the lock stays in this core's cache.
      const Lookahead<ElementCursor<T>, OpToken, OperandBytes> ahead(delivery, cursor);
      do {
        ahead.prefetch(cursor, in);
        in.at += sizeof id;
        serve_one(delivery, part);
      } while (delivery.more() && load_bytes<ObjectId>(in.at) == id);
    }
  }

  [[gnu::always_inline]] static void serve_one(Delivery& delivery, ArrayPart& part) {
    const auto offset = decode<std::size_t>(delivery.in);
    const auto token = decode<OpToken>(delivery.in);
    const auto operand = decode<OperandBytes>(delivery.in);
    delivery.count(false);
    TeamState& team = part.team_state();
    try {
      ResultBytes result{};
      apply_element(part, operation, offset, &operand, &result);
      send(team, delivery.source, reply_handler, token, result);
    } catch (...) {
      answer_with_exception(team, delivery.source, Caller::of(delivery, token, Awaited::result));
    }
  }
};

}  // namespace lamellar::detail
