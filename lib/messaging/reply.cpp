#include <string>

#include <fmt/format.h>

#include <lamellar/detail/messaging/reply.hpp>
#include <lamellar/error.hpp>

#include "lib/messaging/messenger.hpp"
#include "lib/messaging/replies.hpp"
#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

void run_replies(Delivery& delivery) {
  const Pe rank = delivery.in.team->rank_of(delivery.source);
  while (delivery.more()) {
    delivery.count_in_place();
    run_reply(delivery.in, delivery.source, rank);
  }
}

}  // namespace

void run_flagged_reply(Reader& in, std::uint64_t token, Pe source, Pe rank) {
  const AnsweredOp answered(OpToken{token & ~(error_bit | callee_bit)});
  auto& sink = answered.as<ReplySink>();
  const Pe callee = (token & callee_bit) != 0 ? decode<Pe>(in) : rank;
  if (callee != rank)
    in.team->attribute<Messenger>().channel().redirect_answer(in.team->world_pes[callee], source);
  if ((token & error_bit) == 0) return sink.on_reply(in, callee);
  // Made first, as the temporary shares its text: see `FutureState::set_error`.
  auto error = std::make_exception_ptr(RemoteError(rank, decode<std::string>(in)));
  sink.on_error(std::move(error));
}

constinit Handler reply_handler{
    .run = run_replies, .kind = RunKind::reply, .is_users = false, .name = &typeid(ReplySink)};

void answer(TeamState& team, const Caller& caller, Payload result) {
  if (caller.awaited == Awaited::nothing) return;
  send_payload(team, caller.world_pe, reply_handler, [&](Writer& out) {
    encode(out, static_cast<std::uint64_t>(caller.token) | callee_bit);
    encode(out, caller.callee);
    if (caller.awaited == Awaited::result) result(out);
  });
}

void answer_with_exception(TeamState& team, Pe source, const Caller& caller) {
  if (caller.awaited == Awaited::nothing) fail_one_way(source, std::current_exception());
  send(team, caller.world_pe, reply_handler,
       static_cast<std::uint64_t>(caller.token) | error_bit | callee_bit, caller.callee,
       describe(std::current_exception()));
}

void fail_one_way(Pe source, const std::exception_ptr& error) noexcept {
  fail(fmt::format("a handler posted by PE {} threw: {}", source, describe(error)));
}

}  // namespace lamellar::detail
