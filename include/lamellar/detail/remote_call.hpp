#pragma once

#include <array>
#include <functional>
#include <memory>
#include <new>
#include <tuple>
#include <type_traits>
#include <utility>

#include <lamellar/context.hpp>
#include <lamellar/detail/convert.hpp>
#include <lamellar/detail/reply.hpp>
#include <lamellar/future.hpp>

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
struct Argument<T> {
  explicit Argument(Reader& in) : lent(decode_lent(in)) {}
  T pass() { return T(lent); }
  Handle::Lent lent;
};

template <class F, class R, bool TakesContext, class... Params>
struct RemoteCall {
  using Result = typename Unwrapped<R>::Type;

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

  static void run_one_way(Delivery& delivery) {
    Context context(*delivery.in.group, delivery.source);
    while (delivery.more()) {
      Message message = read(delivery.in);
      if constexpr (is_blank) delivery.in.take(message_size(0));
      delivery.count();
      try {
        call(message, context);
      } catch (...) {
        fail_one_way(delivery);
      }
    }
  }

  static void run_request(Delivery& delivery) {
    Context context(*delivery.in.group, delivery.source);
    while (delivery.more()) {
      const auto token = decode<ReplyToken>(delivery.in);
      bool counted = false;
      try {
        // The arguments are destroyed before the reply says that the call has finished.
        const Stored<Result> result = call_stored([&]() -> Result {
          Message message = read(delivery.in);
          delivery.count();
          counted = true;
          return call(message, context);
        });
        send(*delivery.in.group, delivery.source, reply_handler, token, result);
      } catch (...) {
        if (!counted) throw;
        reply_with_exception(delivery, token);
      }
    }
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

  [[gnu::always_inline]] static Result call(Message& message, Context& context) {
    const auto invoke = [&context](auto& f, auto&... arguments) -> R {
      F&& callable = f.pass();
      if constexpr (TakesContext) {
        return callable(context, arguments.pass()...);
      } else {
        static_cast<void>(context);
        return callable(arguments.pass()...);
      }
    };
    if constexpr (is_instance<R, Future>) {
      return std::apply(invoke, message).get();
    } else {
      return std::apply(invoke, message);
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

/// Checks a call, then gives `sender` the Handler and the values to send.
template <RunKind Kind, class Sender, class F, class... Args>
[[gnu::always_inline]] inline void with_message(Sender&& sender, F&& f, Args&&... args) {
  using Plain = std::decay_t<F>;
  if constexpr (check_call<Plain, Args...>()) {
    using Call = CallOf<Plain>;
    const std::conditional_t<std::is_class_v<Plain>, const Plain&, Plain> plain = f;
    Call::with_values(
        [&sender](const auto&... values) __attribute__((always_inline)) {
          if constexpr (Kind == RunKind::one_way) {
            sender(handler_for<&Call::run_one_way, Kind>, values...);
          } else if constexpr (check_travels<Stored<typename Call::Result>>()) {
            sender(handler_for<&Call::run_request, Kind>, values...);
          }
        },
        travelling(plain), std::forward<Args>(args)...);
  }
}

/// Sends a request to every member and joins the results, which come in rank order.
template <class R, class Join, class F, class... Args>
Future<R> request_all(Group& group, F&& f, Args&&... args) {
  auto state = std::make_unique<AllReplies<Stored<ResultOf<F>>, R, Join>>(group.size);
  std::size_t sent = 0;
  try {
    with_message<RunKind::request>(
        [&](const Handler& handler, const auto&... values) {
          for (; sent < group.size; ++sent) {
            state->add_part();
            send(group, group.staggered(sent), handler, state->token(), values...);
          }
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
