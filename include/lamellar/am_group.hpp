#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include <lamellar/detail/objects/am_group_buffer.hpp>

namespace lamellar {

/// Collects calls of any handlers, and sends them together. Up to LAMELLAR_AM_GROUP_BATCH_SIZE
/// members for one PE share a message and run one after another, so a member must not wait for a
/// later one. Used by one task at a time.
class LAMELLAR_EXPORT AmGroup {
 public:
  explicit AmGroup(const Team& team) : buffer_(team) {}

  /// Copies the arguments, and sends nothing. The handler's result is dropped.
  template <detail::Callable F, class... Args>
  void add_am_pe(Pe pe, F&& f, Args&&... args) {
    add(pe, 1, std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// The same for every member.
  template <detail::Callable F, class... Args>
  void add_am_all(F&& f, Args&&... args) {
    add(0, buffer_.team().num_pes(), std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// Sends the members, and leaves the group empty. The future is ready when all have run, and
  /// throws RemoteError if any threw.
  Future<void> exec();

 private:
  template <class F, class... Args>
  void add(Pe first, std::size_t count, F&& f, Args&&... args) {
    detail::with_call(
        [&]<class Call>(Call /*call*/, const auto&... values) {
          if constexpr (detail::check_joins_group<Call>()) {
            add_member(first, count, [&](detail::Writer& out) {
              encode(out, detail::member_id<Call>());
              (encode(out, values), ...);
            });
          }
        },
        std::forward<F>(f), std::forward<Args>(args)...);
  }
  void add_member(Pe first, std::size_t count, detail::Payload member);

  detail::AmGroupBuffer<detail::Packed> buffer_;
};

/// Like AmGroup, for one handler, and with results; see `typed_am_group`.
template <detail::Callable F, std::size_t SharedCount>
class TypedAmGroup {
  using Call = detail::CallOf<F>;
  using Function = detail::TravellingOf<F>;
  using Shared = detail::SubTuple<typename Call::Values, 0, SharedCount>;
  using Own = detail::SubTuple<typename Call::Values, SharedCount, Call::arity - SharedCount>;
  using Result = typename Call::Result;

 public:
  template <class... Args>
    requires(sizeof...(Args) == SharedCount)
  TypedAmGroup(const Team& team, F f, Args&&... shared)
      : f_(detail::travelling(f)),
        shared_(detail::convert_all(std::type_identity<Shared>(), std::forward<Args>(shared)...)),
        buffer_(team) {}

  /// Adds a call of `f(shared..., args...)`. Copies the arguments, and sends nothing.
  template <class... Args>
  void add_am_pe(Pe pe, Args&&... args) {
    if constexpr (check<Args...>(std::type_identity<Shared>())) {
      buffer_.add(pe, [&](std::vector<Own>& members) {
        Own own = detail::convert_all(std::type_identity<Own>(), std::forward<Args>(args)...);
        if (members.empty()) check_receiver(pe, shared_);
        check_receiver(pe, own);
        members.push_back(std::move(own));
      });
      if constexpr (!std::is_void_v<Result>) order_.push_back(pe);
    }
  }

  /// Sends the members, and leaves the group empty. The future gives the results in the order in
  /// which they were added, or nothing for void. It throws RemoteError if any member threw.
  Future<detail::ManyOf<Result>> exec() {
    // NOLINTNEXTLINE(misc-const-correctness): only for void
    [[maybe_unused]] std::vector<Pe> order = std::exchange(order_, {});  // even if a send throws
    std::map<Pe, Next> next;
    std::size_t sent = 0;
    auto all = buffer_.send_all([&](Pe pe, const auto& message) {
      next.try_emplace(pe, Next{sent++, 0});
      return buffer_.team().exec_am_pe(pe, detail::TypedMembers<Function, Call, Shared, Own>{}, f_,
                                       shared_, message.members);
    });
    if constexpr (std::is_void_v<Result>) {
      return all;
    } else {
      return detail::transform(
          std::move(all),
          [order = std::move(order), next](std::vector<std::vector<Result>> replies) mutable {
            std::vector<Result> results;
            results.reserve(order.size());
            for (const Pe pe : order) {
              Next& at = next[pe];
              if (at.member == replies[at.message].size()) at = {at.message + 1, 0};
              results.push_back(std::move(replies[at.message][at.member++]));
            }
            return results;
          });
    }
  }

 private:
  /// Where a PE's next result is.
  struct Next {
    std::size_t message;
    std::size_t member;
  };

  template <class... Args, class... First>
  static consteval bool check(std::type_identity<std::tuple<First...>> /*shared*/) {
    return detail::check_call<F, const First&..., Args...>() && detail::check_joins_group<Call>();
  }

  template <class... Values>
  void check_receiver([[maybe_unused]] Pe pe,
                      [[maybe_unused]] const std::tuple<Values...>& values) const {
    if constexpr (!(detail::Flat<Values> && ...)) {
      detail::check_can_receive(buffer_.team(), pe,
                                [&](detail::Writer& out) { encode(out, values); });
    }
  }

  Function f_;
  Shared shared_;
  detail::AmGroupBuffer<std::vector<Own>> buffer_;
  std::vector<Pe> order_;
};

/// A group whose members all call `f(shared..., args...)`. `shared` travels once in each message.
template <detail::Callable F, class... Shared>
[[nodiscard]] auto typed_am_group(const Team& team, F&& f, Shared&&... shared) {
  return TypedAmGroup<std::decay_t<F>, sizeof...(Shared)>(team, std::forward<F>(f),
                                                          std::forward<Shared>(shared)...);
}

}  // namespace lamellar
