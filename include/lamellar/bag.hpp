#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <lamellar/detail/containers/bag_part.hpp>
#include <lamellar/team.hpp>

namespace lamellar {

/// Values of any type that travels, in no order, which stay on the member that they were given to.
/// It is a handle, like a Darc.
template <std::movable T>
class Bag final : public detail::Handle {
  using Part = detail::BagPart<T>;
  using Call = detail::Call;

 public:
  using value_type = T;

  /// An empty handle, to be assigned to. Using it throws Error.
  Bag() = default;
  explicit Bag(Lent lent) noexcept : Handle(lent) {}

  /// Collective.
  explicit Bag(const Team& team)
      : Handle(detail::create_object(team_state_of(team),
                                     {.type = detail::type_summary<Part>, .call = Call::make_bag},
                                     [&] { return std::make_unique<Part>(team_state_of(team)); })) {
  }

  [[nodiscard]] Team team() const { return Team(part().team_state()); }

  /// @name This PE's values
  /// These never wait, so any thread, handler or visitor may call them.
  /// @{
  [[nodiscard]] std::size_t local_size() const { return part().size(); }

  template <detail::ArgumentFor<T> Value = T>
  void insert_local(Value&& value) const {
    if constexpr (std::same_as<Value, T>) {
      part().insert(std::forward<Value>(value));
    } else {
      part().insert(detail::convert<T>(std::forward<Value>(value)));
    }
  }

  /// Removes them all, and gives them.
  [[nodiscard]] std::vector<T> take_local() const { return part().take(); }
  /// @}

  /// One-sided. Adds a value on the member of that rank. It may wait for credit.
  template <detail::ArgumentFor<T> Value = T>
  [[gnu::always_inline]] void post_insert(Pe pe, const Value& value) const {
    team().post(pe, Insert{}, static_cast<const Handle&>(*this), value);
  }

  /// @name The whole bag
  /// These are collective, under the rules of a HashMap's `size`.
  /// @{
  [[nodiscard]] std::size_t size() const {
    return when_quiet(part(), {.call = Call::size}, [this] { return local_size(); });
  }

  void clear() const {
    change_when_quiet(part(), {.call = Call::clear}, [this] { part().clear(); });
  }

  /// Moves as few values as it takes for the members' counts to differ by at most one.
  void rebalance() const {
    change_when_quiet(part(), {.call = Call::rebalance}, [this] { part().rebalance(); });
  }

  /// Calls `f(value)`, which may capture, send and wait, on each value that this PE held at the
  /// start, and returns when all that they sent has finished. Meanwhile `take_local` gives only
  /// values that have come since. If `f` throws on one member, all throw.
  template <std::invocable<T&> F>
  void for_each(F&& f) const {
    std::unique_ptr<typename Part::Loan> loan;
    between_visits(
        part(), Call::for_each,
        [&] {
          loan = std::make_unique<typename Part::Loan>(part());
          return loan->values.size();
        },
        [&] {
          const auto until_done = std::move(loan);
          for (auto&& value : until_done->values) visit(f, value);
          return 0U;
        });
  }
  /// @}

 private:
  struct Insert : detail::RuntimeHandler {
    void operator()(const Handle& bag, T value) const {
      detail::part_of<Part>(bag).insert(std::move(value));
    }
  };

  static void visit(auto& f, typename std::vector<T>::reference value) {
    if constexpr (std::same_as<T, bool>) {
      // The vector holds bits. A change is kept even if `f` throws.
      bool whole = value;
      const auto keep = [&value](const bool* changed) { value = *changed; };
      const std::unique_ptr<bool, decltype(keep)> until_done(&whole, keep);
      std::invoke(f, whole);
    } else {
      std::invoke(f, value);
    }
  }

  [[nodiscard]] Part& part() const { return detail::part_of<Part>(*this); }
};

}  // namespace lamellar
