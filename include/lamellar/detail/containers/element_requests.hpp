// An operation on one element that gives a future. It is a request of fixed size, so it needs no
// bucket, and a run of them is written and read inline.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <type_traits>

#include <lamellar/detail/containers/array_kernels.hpp>
#include <lamellar/detail/containers/element_cursor.hpp>
#include <lamellar/detail/containers/lookahead.hpp>
#include <lamellar/detail/messaging/reply.hpp>

namespace lamellar::detail {

/// Otherwise it goes as a batch of one, which can queue behind a guard, keeps no element on the
/// stack, and sends any type as its bytes.
template <class T, class Change, ArrayKind Kind>
concept FitsElementRequest = !has_guards(Kind) && sizeof(T) <= 64 && Flat<T> &&
                             Flat<typename Change::Operand> && Flat<ResultOfChange<T, Change>>;

template <class T, class Change, bool Fetch>
class ElementRequest : public RuntimeHandler {
  using Operand = typename Change::Operand;
  using Result = std::conditional_t<Fetch, ResultOfChange<T, Change>, void>;
  using ResultBytes = std::array<std::byte, sizeof(Stored<Result>)>;

 public:
  /// Throws Error only where the caller may not send.
  static Future<Result> start(ArrayPart& part, Location place, const Operand operand) {
    NoSuspendScope::check_send();
    TeamState& team = part.team_state();
    auto reply = std::make_unique_for_overwrite<SingleReply<Result>>();
    try {
      ResultBytes result{};
      if (place.owner == team.my_rank &&
          try_apply_own_element(part, operation, place.offset, &operand, result.data())) {
        Reader own(result);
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
      const Lookahead<ElementCursor<T>, OpToken, Operand> ahead(delivery, cursor);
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
    const auto operand = decode<Operand>(delivery.in);
    delivery.count(false);
    TeamState& team = part.team_state();
    try {
      ResultBytes result{};
      apply_element(part, operation, offset, &operand, result.data());
      send(team, delivery.source, reply_handler, token, load_bytes<Stored<Result>>(result.data()));
    } catch (...) {
      answer_with_exception(team, delivery.source, Caller::of(delivery, token, Awaited::result));
    }
  }
};

}  // namespace lamellar::detail
