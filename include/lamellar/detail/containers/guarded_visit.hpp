#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/array_operation.hpp>
#include <lamellar/detail/containers/element_cursor.hpp>

// Visits of an array that has guards. Those that meet one are kept, and hold no stack.
namespace lamellar::detail {

/// Takes the part's lock in the scope. False if visits must queue instead.
LAMELLAR_EXPORT bool admit_visits(ArrayPart& part, NoSuspendScope& scope);

/// Calls `visits` as a handler of the program's, once no guard is in the way.
LAMELLAR_EXPORT void queue_visits(Delivery& delivery, ArrayPart& part, std::size_t bytes,
                                  std::function<void()> visits);

template <class Plain>
class GuardedVisit;

template <class Cursor, class F, class R, VisitorForm Form, class... Params>
class GuardedVisit<Visit<Cursor, Absent::impossible, F, R, Form, Params...>> {
  using Plain = Visit<Cursor, Absent::impossible, F, R, Form, Params...>;

 public:
  template <class G, class... Args>
  static Future<R> request(ArrayPart& part, Pe rank, std::size_t offset, const G& f,
                           Args&&... args) {
    auto reply = std::make_unique<SingleReply<R>>();
    start<RunKind::request>(part, rank, reply->token(), offset, f, std::forward<Args>(args)...);
    return Future<R>(reply.release());
  }

  template <class G, class... Args>
  static void post(ArrayPart& part, Pe rank, std::size_t offset, const G& f, Args&&... args) {
    start<RunKind::one_way>(part, rank, OpToken{}, offset, f, std::forward<Args>(args)...);
  }

 private:
  struct Message {
    Caller caller;
    std::tuple<Argument<std::size_t>, Argument<F>, Argument<Params>...> values;
  };

  template <RunKind Kind, class G, class... Args>
  static void start(ArrayPart& part, Pe rank, OpToken token, std::size_t offset, const G& f,
                    Args&&... args) {
    // Relaxed is enough: a task sees its own guards, and a pause may take effect late.
    if (part.lock_conditions.load(std::memory_order_relaxed) != 0) prepare_guarded_post(part, rank);
    TeamState& team = part.team_state();
    with_call(
        [&](auto /*call*/, const auto&... values) {
          send(team, team.member(rank), handler_for<&serve<Kind>, Kind, Plain>, token, values...);
        },
        Plain{}, Handle(Handle::Lent{&part}), offset, travelling(f), std::forward<Args>(args)...);
  }

  static ObjectId next_array(const Reader& in) {
    return load_bytes<ObjectId>(in.at + sizeof(OpToken));
  }

  template <RunKind Kind>
  static void serve(Delivery& delivery) {
    while (delivery.more()) serve_array<Kind>(delivery, next_array(delivery.in));
  }

  /// Takes the messages that follow each other for one array.
  template <RunKind Kind>
  static void serve_array(Delivery& delivery, ObjectId id) {
    Reader& in = delivery.in;
    auto& part = static_cast<ArrayPart&>(*in.pinned(id));
    const Pe source = delivery.source;
    std::vector<Message> kept;
    std::size_t bytes = 0;
    {
      NoSuspendScope scope;
      const bool is_admitted = admit_visits(part, scope);
      do {
        const std::byte* const first = in.at;
        const Caller caller = Caller::of(delivery, decode<OpToken>(in), Awaited::result);
        in.at += sizeof id;
        Message message{caller,
                        {Argument<std::size_t>(in), Argument<F>(in), Argument<Params>(in)...}};
        bytes += static_cast<std::size_t>(in.at - first) + sizeof message;
        delivery.count();
        if (is_admitted) {
          run<Kind>(part, scope, source, message);
        } else {
          kept.push_back(std::move(message));
        }
      } while (delivery.more() && next_array(in) == id);
    }
    if (kept.empty()) return;
    queue_visits(delivery, part, bytes,
                 [&part, source, all = std::make_shared<std::vector<Message>>(std::move(kept))] {
                   NoSuspendScope scope;
                   for (Message& message : std::exchange(*all, {}))
                     run<Kind>(part, scope, source, message);
                 });
  }

  template <RunKind Kind>
  static void run(ArrayPart& part, NoSuspendScope& scope, Pe source, Message& message) {
    TeamState& team = part.team_state();
    Context context(team, source);
    Cursor cursor(part);
    const auto apply = [&](auto& offset, auto& f, auto&... arguments) {
      F&& function = f.pass();
      return Plain::apply(cursor, scope, context, offset.pass(), function, arguments.pass()...);
    };
    try {
      [[maybe_unused]] const auto result =
          call_stored([&] { return std::apply(apply, message.values); });
      if constexpr (Kind == RunKind::request)
        send(team, source, reply_handler, message.caller.token, result);
    } catch (...) {
      if constexpr (Kind == RunKind::request) {
        answer_with_exception(team, source, message.caller);
      } else {
        fail_one_way(source, std::current_exception());
      }
    }
  }
};

}  // namespace lamellar::detail
