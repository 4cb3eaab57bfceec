#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <lamellar/team.hpp>

// What both kinds of message group are built on.
namespace lamellar::detail {

/// LAMELLAR_AM_GROUP_BATCH_SIZE.
LAMELLAR_EXPORT std::size_t most_members_in_message(const Team& team) noexcept;

/// While it lives, `wait_all` warns of a group that has been filled and not sent.
class LAMELLAR_EXPORT Unsent {
 public:
  explicit Unsent(const Team& team);

 private:
  std::shared_ptr<const void> mark_;
};

/// The members that a group has yet to send, in messages of `Members` for each PE.
template <class Members>
class AmGroupBuffer {
 public:
  struct Message {
    Members members;
    std::size_t count = 0;
  };

  explicit AmGroupBuffer(const Team& team) : team_(team), most_(most_members_in_message(team)) {
    team_state_of(team).require_member();
  }

  [[nodiscard]] const Team& team() const noexcept { return team_; }

  /// `add_to(members)` adds one, or throws and adds nothing.
  template <class Add>
  void add(Pe pe, Add add_to) {
    static_cast<void>(team_.world_pe(pe));
    std::vector<Message>& messages = messages_[pe];
    if (messages.empty() || messages.back().count == most_) messages.emplace_back();
    add_to(messages.back().members);
    ++messages.back().count;
    if (!unsent_) unsent_.emplace(team_);
  }

  /// Calls `send(pe, message)` for each, by rank and in order, and leaves the book empty.
  template <class Send>
  auto send_all(Send send) {
    unsent_.reset();
    std::vector<std::invoke_result_t<Send, Pe, const Message&>> futures;
    for (auto& [pe, messages] : std::exchange(messages_, {})) {
      for (const Message& message : messages) {
        if (message.count != 0) futures.push_back(send(pe, message));
      }
    }
    return when_all(std::move(futures));
  }

 private:
  Team team_;
  std::size_t most_;
  std::map<Pe, std::vector<Message>> messages_;
  std::optional<Unsent> unsent_;
};

/// Throws Error if a value holds a handle that cannot be sent to that rank.
LAMELLAR_EXPORT void check_can_receive(const Team& team, Pe pe, Payload values);

template <class Call>
consteval bool check_joins_group() {
  static_assert(!Call::hands_back,
                "lamellar: a member of a message group cannot use reply_with, so return the value "
                "or send it with exec_am_pe instead");
  return !Call::hands_back;
}

/// Gives a member's code an address in the module that adds it.
template <class Call>
LAMELLAR_MODULE_LOCAL void member_entry(Reader& in, Context& context, bool& was_read) {
  Call::run_member(in, context, was_read);
}

template <class Call>
LAMELLAR_MODULE_LOCAL CodeId member_id() {
  static const CodeId id = code_id(reinterpret_cast<const void*>(&member_entry<Call>));
  return id;
}

/// The handler of a typed group's message.
template <class F, class Call, class Shared, class Own>
struct TypedMembers {
  ManyOf<typename Call::Result> operator()(Context& context, F f, const Shared& shared,
                                           std::vector<Own> members) const {
    using Result = typename Call::Result;
    Stored<ManyOf<Result>> results;  // NOLINT(misc-const-correctness): only for void
    std::exception_ptr error;
    const auto float_mode = FloatMode::current();
    for (Own& own : members) {
      float_mode.load();
      try {
        if constexpr (std::is_void_v<Result>) {
          Call::run_member(f, context, shared, own);
        } else {
          results.push_back(Call::run_member(f, context, shared, own));
        }
      } catch (...) {
        if (!error) error = std::current_exception();
      }
    }
    if (error) std::rethrow_exception(error);
    return static_cast<ManyOf<Result>>(std::move(results));
  }
};

template <class Tuple, std::size_t First, std::size_t... I>
auto sub_tuple(std::index_sequence<I...>) -> std::tuple<std::tuple_element_t<First + I, Tuple>...>;

template <class Tuple, std::size_t First, std::size_t Count>
using SubTuple = decltype(sub_tuple<Tuple, First>(std::make_index_sequence<Count>()));

/// The arguments, converted to a tuple's types as they would be to a handler's parameters.
template <class... To, class... From>
std::tuple<To...> convert_all(std::type_identity<std::tuple<To...>> /*to*/, From&&... values) {
  return std::tuple<To...>(convert<To>(std::forward<From>(values))...);
}

}  // namespace lamellar::detail
