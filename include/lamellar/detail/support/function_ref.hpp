#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace lamellar::detail {

template <class Signature>
class FunctionRef;

/// A borrowed callable, so that compiled code can call a template's lambda with no allocation.
template <class R, class... Args>
class FunctionRef<R(Args...)> {
 public:
  template <class F>
    requires(!std::same_as<F, FunctionRef> && std::is_invocable_r_v<R, const F&, Args...>)
  FunctionRef(const F& callable) noexcept
      : callable_(std::addressof(callable)), call_([](const void* erased, Args... args) -> R {
          return (*static_cast<const F*>(erased))(std::forward<Args>(args)...);
        }) {}

  R operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  R (*call_)(const void*, Args...);
};

}  // namespace lamellar::detail
