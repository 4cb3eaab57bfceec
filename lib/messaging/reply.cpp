#include <string>

#include <fmt/core.h>

#include <lamellar/detail/reply.hpp>
#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"
#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

/// Set in the token of a reply that holds an exception's text. A sink's address is even.
constexpr std::uintptr_t error_bit = 1;

void run_replies(Delivery& delivery) {
  const Pe rank = delivery.in.group->rank_of(delivery.source);
  while (delivery.more()) {
    const auto token = decode<std::uintptr_t>(delivery.in);
    auto* sink = reinterpret_cast<ReplySink*>(token & ~error_bit);  // NOLINT(*-no-int-to-ptr)
    delivery.count_in_place();
    if ((token & error_bit) == 0) {
      sink->on_reply(delivery.in, rank);
    } else {
      sink->on_error(std::make_exception_ptr(RemoteError(rank, decode<std::string>(delivery.in))));
    }
  }
}

}  // namespace

constinit Handler reply_handler{.run = run_replies, .kind = RunKind::reply};

void reply_with_exception(Delivery& delivery, ReplyToken token) {
  send(*delivery.in.group, delivery.source, reply_handler,
       static_cast<std::uintptr_t>(token) | error_bit, describe(std::current_exception()));
}

void fail_one_way(const Delivery& delivery) noexcept {
  fail(fmt::format("a handler posted by PE {} threw: {}", delivery.source,
                   describe(std::current_exception())));
}

}  // namespace lamellar::detail
