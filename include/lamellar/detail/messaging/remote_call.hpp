#pragma once

#include <array>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include <lamellar/context.hpp>
#include <lamellar/detail/messaging/packed.hpp>
#include <lamellar/detail/messaging/reply.hpp>
#include <lamellar/detail/support/convert.hpp>
#include <lamellar/future.hpp>

namespace lamellar {
template <class R>
class Reply;
}  // namespace lamellar

// The glue between a user's handler and the compiled runtime: what to send, and the loop that
// runs it.
namespace lamellar::detail {

/// A plain function as a function object that can travel.
template <class Pointer>
struct FunctionHandler {
  CodeId id;

  template <class... Args>
  decltype(auto) operator()(Args&&... args) const {
    return reinterpret_cast<Pointer>(const_cast<void*>(code_address(id)))(
        std::forward<Args>(args)...);
  }
};

template <class F>
const F& travelling(const F& f) {
  return f;  // NOLINT(bugprone-return-const-ref-from-parameter): used within the same expression
}
template <class F>
  requires std::is_function_v<F>
FunctionHandler<F*> travelling(F* const& f) {
  return {code_id(reinterpret_cast<const void*>(f))};
}

template <class R>
struct Unwrapped {
  using Type = std::remove_cvref_t<R>;
};
template <class R>
struct Unwrapped<Future<R>> {
  using Type = R;
};

template <class R>
struct Unwrapped<Reply<R>> {
  using Type = R;
};

/// A call that a handler leaves to its sender.
struct Handback {
  /// The handler takes a Caller, and then the values.
  void send(TeamState& team, Pe source, const Caller& caller) const {
    send_payload(team, source, *handler, [&](Writer& out) {
      encode(out, caller);
      values.write_values(out);
    });
  }

  const Handler* handler;
  Packed values;
};

/// How an argument waits between being read and being passed.
template <class T>
struct Argument {
  explicit Argument(Reader& in) : value(decode<T>(in)) {}
  T&& pass() { return std::move(value); }
  T value;
};
/// A task's stack has no room for the copies that a large one would leave on its way.
template <Flat T>
  requires(sizeof(T) > 4096)
struct Argument<T> {
  struct alignas(T) Box {
    std::array<std::byte, sizeof(T)> bytes;
  };

  explicit Argument(Reader& in) : box(std::make_unique_for_overwrite<Box>()) {
    in.read(box.get(), sizeof(T));
  }
  T&& pass() { return std::move(*std::launder(reinterpret_cast<T*>(box.get()))); }
  std::unique_ptr<Box> box;
};
template <IsHandle T>
struct Argument<T> : Loan<T> {
  using Loan<T>::Loan;
};

/// A copy where the parameter would take over a value that is shared, and else the value itself.
template <class Param, class Given>
decltype(auto) as_parameter(Given&& given) {
  if constexpr (std::is_rvalue_reference_v<Param> && std::is_lvalue_reference_v<Given>) {
    return std::remove_cvref_t<Given>(given);
  } else {
    return std::forward<Given>(given);
  }
}

/// How a message was sent, which decides what it begins with and how it is answered.
enum class Sent : std::uint8_t {
  post,
  tracked_post,  ///< Begins with a token, and is answered with that alone.
  request,       ///< Begins with a token, and is answered with the result.
  handback,      ///< Begins with a Caller.
};

/// One of the runtime's handlers that can tell from a later request what memory that will need.
template <class F>
concept PrefetchesRequests = requires(const Reader& in) { F::prefetch_request(in); };

template <class F, class R, bool TakesContext, class... Params>
struct RemoteCall {
  using Function = F;
  using Result = typename Unwrapped<R>::Type;

  using Values = std::tuple<std::remove_cvref_t<Params>...>;

  static constexpr bool hands_back = is_instance<R, Reply>;
  static constexpr std::size_t arity = sizeof...(Params);
  static constexpr bool takes_mutable_reference =
      ((std::is_lvalue_reference_v<Params> && !std::is_const_v<std::remove_reference_t<Params>>) ||
       ...);
  template <class... Args>
  static constexpr bool accepts = (ArgumentFor<Args, std::remove_cvref_t<Params>> && ...);

  static consteval bool check_types() {
    return check_travels<F>() && (check_travels<std::remove_cvref_t<Params>>() && ...);
  }

  /// Calls `sender` with the handler and the converted arguments.
  template <class Sender, class... Args>
  [[gnu::always_inline]] static decltype(auto) with_values(Sender&& sender, const F& f,
                                                           Args&&... args) {
    return std::forward<Sender>(sender)(
        f, convert<std::remove_cvref_t<Params>>(std::forward<Args>(args))...);
  }

  /// The loop for messages that were sent as `How`.
  template <Sent How>
  static void run(Delivery& delivery) {
    Context context(*delivery.in.team, delivery.source);
    while (delivery.more()) {
      if constexpr (How == Sent::request && PrefetchesRequests<F>) F::prefetch_request(delivery.in);
      const Caller caller = read_caller<How>(delivery);
      if constexpr (is_instance<R, Future>) {
        if (!delivery.should_wait_on_stack()) {
          DeferredCall<How>::start(delivery, caller);
          continue;
        }
      }
      bool counted = false;
      respond<How>(*delivery.in.team, delivery.source, caller, counted,
                   [&]() __attribute__((always_inline)) {
                     Message message = read(delivery.in);
                     count<How>(delivery);
                     counted = true;
                     return call(message, context);
                   });
    }
  }

  /// Runs one member of an AmGroup.
  static void run_member(Reader& in, Context& context, bool& was_read) {
    Message message = read(in);
    was_read = true;
    static_cast<void>(call(message, context));
  }

  /// Runs one member of a typed group. Each of `shared` is copied only if the handler takes it so.
  template <class... Shared, class... Own>
  static auto run_member(F& f, Context& context, const std::tuple<Shared...>& shared,
                         std::tuple<Own...>& own) {
    const auto with = [&]<class... Given>(Given&&... given) {
      if constexpr (TakesContext) {
        return awaited(
            [&]() -> R { return f(context, as_parameter<Params>(std::forward<Given>(given))...); });
      } else {
        static_cast<void>(context);
        return awaited(
            [&]() -> R { return f(as_parameter<Params>(std::forward<Given>(given))...); });
      }
    };
    return std::apply(
        [&](const Shared&... first) {
          return std::apply([&](Own&... rest) { return with(first..., std::move(rest)...); }, own);
        },
        shared);
  }

 private:
  using Message = std::tuple<Argument<F>, Argument<std::remove_cvref_t<Params>>...>;

  template <class T>
  static constexpr bool takes_no_bytes = Flat<T> && std::is_empty_v<T>;
  static constexpr bool is_blank =
      takes_no_bytes<F> && (takes_no_bytes<std::remove_cvref_t<Params>> && ...);

  [[gnu::always_inline]] static Message read(Reader& in) {
    return Message{Argument<F>(in), Argument<std::remove_cvref_t<Params>>(in)...};
  }

  template <Sent How>
  [[gnu::always_inline]] static Caller read_caller(Delivery& delivery) {
    if constexpr (How == Sent::handback) {
      return decode<Caller>(delivery.in);
    } else if constexpr (How == Sent::post) {
      return Caller::of(delivery, {}, Awaited::nothing);
    } else {
      return Caller::of(delivery, decode<OpToken>(delivery.in),
                        How == Sent::request ? Awaited::result : Awaited::end);
    }
  }

  template <Sent How>
  [[gnu::always_inline]] static void count(Delivery& delivery) {
    if constexpr (is_blank && How == Sent::post) delivery.in.take(message_size(0));
    delivery.count();
  }

  /// Answers the caller with what `produce` gives or throws. An exception that comes before the
  /// message has been `counted` is passed on, as the rest of its batch cannot be read.
  template <Sent How, class Produce>
  [[gnu::always_inline]] static void respond(TeamState& team, Pe source, const Caller& caller,
                                             const bool& counted, Produce produce) {
    try {
      // The arguments are destroyed before the reply says that the call has finished.
      [[maybe_unused]] const auto result = call_stored(produce);
      if constexpr (hands_back) {
        handback_of(result).send(team, source, caller);
      } else if constexpr (How == Sent::request) {
        send(team, source, reply_handler, caller.token, result);
      } else if constexpr (How == Sent::tracked_post) {
        send(team, source, reply_handler, caller.token);
      } else if constexpr (How == Sent::handback) {
        answer(team, caller, [&](Writer& out) { encode(out, result); });
      }
    } catch (...) {
      if (!counted) throw;
      if constexpr (How == Sent::post) {
        fail_one_way(source, std::current_exception());
      } else {
        answer_with_exception(team, source, caller);
      }
    }
  }

  /// A call of a handler that gives a future, which holds no stack until that is ready.
  template <Sent How>
  class DeferredCall final : Continuation, Task {
   public:
    static void start(Delivery& delivery, const Caller& caller) {
      auto* const own = new DeferredCall(delivery, caller);
      count<How>(delivery);
      try {
        own->future_ = invoke(*own->message_, own->context_);
        if (FutureState& state = state_of(own->future_); !state.ready()) {
          own->deferred_.emplace(delivery);
          return state.when_ready(*own);
        }
      } catch (...) {
        own->error_ = std::current_exception();
      }
      own->finish();
    }

   private:
    DeferredCall(Delivery& delivery, const Caller& caller)
        : team_state_(*delivery.in.team),
          source_(delivery.source),
          caller_(caller),
          context_(team_state_, source_),
          message_(std::make_unique<Message>(read(delivery.in))) {}

    void on_ready() noexcept override { TaskHost::current().begin_urgent_task(*this); }

    void run() noexcept override {
      finish();
      TaskHost::current().end_task();
    }

    void finish() {
      respond<How>(team_state_, source_, caller_, true, [this] {
        message_.reset();
        if (error_) std::rethrow_exception(error_);
        return future_.get();
      });
      delete this;
    }

    std::optional<DeferredMessage> deferred_;  // first, so that it ends last
    TeamState& team_state_;
    const Pe source_;
    const Caller caller_;
    Context context_;
    std::unique_ptr<Message> message_;
    R future_;
    std::exception_ptr error_;
  };

  // The handles are passed straight to the parameters: one that was moved on the way would count.
  [[gnu::always_inline]] static R invoke(Message& message, Context& context) {
    return std::apply(
        [&context](auto& f, auto&... arguments) -> R {
          F&& callable = f.pass();
          if constexpr (TakesContext) {
            return callable(context, arguments.pass()...);
          } else {
            static_cast<void>(context);
            return callable(arguments.pass()...);
          }
        },
        message);
  }

  [[gnu::always_inline]] static auto call(Message& message, Context& context) {
    return awaited([&]() -> R { return invoke(message, context); });
  }

  /// Waits for a future that the call gives.
  template <class Invoke>
  [[gnu::always_inline]] static auto awaited(Invoke invoke) {
    if constexpr (is_instance<R, Future>) {
      return invoke().get();
    } else {
      return invoke();
    }
  }
};

template <class F, class Function>
struct CallOfSignature;
template <class F, class R, class... Params>
struct CallOfSignature<F, std::function<R(Params...)>> {
  using Type = RemoteCall<F, R, false, Params...>;
};
template <class F, class R, class First, class... Params>
  requires std::same_as<std::remove_cvref_t<First>, Context>
struct CallOfSignature<F, std::function<R(First, Params...)>> {
  using Type = RemoteCall<F, R, true, Params...>;
};

template <class F>
using SignatureOf = decltype(std::function{std::declval<std::decay_t<F>>()});

template <class F>
using TravellingOf = std::remove_cvref_t<decltype(travelling(std::declval<std::decay_t<F>>()))>;

template <class F>
using CallOf = typename CallOfSignature<TravellingOf<F>, SignatureOf<F>>::Type;

/// Stops the build with one sentence if `F` cannot be sent with these arguments.
template <class F, class... Args>
consteval bool check_call() {
  if constexpr (!requires { typename SignatureOf<F>; }) {
    static_assert(sizeof(F*) == 0,
                  "lamellar: a handler has one signature, so write a lambda or function whose "
                  "parameters are named types, not `auto`");
    return false;
  } else if constexpr (CallOf<F>::takes_mutable_reference) {
    static_assert(sizeof(F*) == 0,
                  "lamellar: a handler gets copies, so take each parameter by value, `const&` or "
                  "`&&`, and share state through a Darc");
    return false;
  } else if constexpr (!CallOf<F>::check_types()) {
    return false;
  } else if constexpr (CallOf<F>::arity != sizeof...(Args)) {
    static_assert(sizeof(F*) == 0,
                  "lamellar: give one argument for each of the handler's parameters but its "
                  "Context");
    return false;
  } else {
    static_assert(CallOf<F>::template accepts<Args...>,
                  "lamellar: an argument does not convert to the handler's parameter, so pass a "
                  "value of that parameter's type");
    return CallOf<F>::template accepts<Args...>;
  }
}

template <class F>
struct ResultOfHandler {
  using Type = void;
};
template <class F>
  requires requires { typename SignatureOf<F>; }
struct ResultOfHandler<F> {
  using Type = typename CallOf<F>::Result;
};

/// What a handler's future holds.
template <class F>
using ResultOf = typename ResultOfHandler<std::decay_t<F>>::Type;

/// A lambda, function or function object. What else a handler must be is checked in sentences.
template <class F>
concept Callable =
    std::is_class_v<std::decay_t<F>> || std::is_function_v<std::remove_pointer_t<std::decay_t<F>>>;

/// Checks a call, then gives `use` its RemoteCall and the values to send.
template <class Use, class F, class... Args>
[[gnu::always_inline]] inline void with_call(Use&& use, F&& f, Args&&... args) {
  using Plain = std::decay_t<F>;
  if constexpr (check_call<Plain, Args...>()) {
    const std::conditional_t<std::is_class_v<Plain>, const Plain&, Plain> plain = f;
    CallOf<Plain>::with_values(
        [&use](const auto&... values)
            __attribute__((always_inline)) { use(CallOf<Plain>{}, values...); },
        travelling(plain), std::forward<Args>(args)...);
  }
}

/// Checks a call, then gives `sender` the Handler and the values to send.
template <Sent How, class Sender, class F, class... Args>
[[gnu::always_inline]] inline void with_message(Sender&& sender, F&& f, Args&&... args) {
  with_call(
      [&sender]<class Call>(Call /*call*/, const auto&... values) __attribute__((always_inline)) {
        constexpr RunKind kind =
            How == Sent::post || How == Sent::handback ? RunKind::one_way : RunKind::request;
        constexpr bool drops_result = How == Sent::post || How == Sent::tracked_post;
        using Returned = std::conditional_t<drops_result, void, typename Call::Result>;
        if constexpr (check_travels<Stored<Returned>>())
          sender(handler_for<&Call::template run<How>, kind, typename Call::Function>, values...);
      },
      std::forward<F>(f), std::forward<Args>(args)...);
}

/// Sends a request to every member and joins the results, which come in rank order.
template <class R, class Join, class F, class... Args>
Future<R> request_all(TeamState& team, F&& f, Args&&... args) {
  auto state = std::make_unique<AllReplies<Stored<ResultOf<F>>, R, Join>>(team.size);
  std::size_t sent = 0;
  try {
    with_message<Sent::request>(
        [&](const Handler& handler, const auto&... values) {
          send_to_all(
              team, handler,
              [&](auto send_one) {
                state->add_part();
                send_one();
                ++sent;
              },
              state->token(), values...);
        },
        std::forward<F>(f), std::forward<Args>(args)...);
  } catch (...) {
    if (sent == 0) throw;
    state->fail_part(std::current_exception());
  }
  state->finish_part();
  return Future<R>(state.release());
}

}  // namespace lamellar::detail
