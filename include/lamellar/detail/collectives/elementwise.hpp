#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/op.hpp>

// The typed side of the collectives that work on elements.
namespace lamellar::detail {

/// A value that an operation is applied to element by element.
template <class T>
concept HasOperands = is_instance<T, std::vector> || is_array<T>;

/// A value's operands, by index: its elements, or else itself.
template <class T>
decltype(auto) operands_of(T& value) {
  if constexpr (HasOperands<std::remove_const_t<T>> || is_view<std::remove_const_t<T>>) {
    return (value);
  } else {
    return std::span<T, 1>(std::addressof(value), 1);
  }
}

template <class T>
using OperandOf = std::ranges::range_value_t<decltype(operands_of(std::declval<T&>()))>;

/// `Op` combines two `T`s, or two elements where `T` is a vector or an array. A view would be
/// overwritten, which only the `_in_place` calls may do.
template <class Op, class T>
concept ReductionOf = !is_view<T> && Combines<Op, OperandOf<T>>;

template <class Op, class T>
concept ScanOf = ReductionOf<Op, T> && !IsMean<Op>;

/// Stands for the operation of a broadcast.
struct NoOp {};

/// The base of an operation that is the runtime's own, and never throws.
struct InfallibleOp {};

/// The results that need nothing more.
struct TheData {
  template <class Data, class Op>
  Data operator()(Data& data, Op& /*op*/) const {
    return std::move(data);
  }
};
struct Nothing {
  void operator()(auto& /*data*/, auto& /*op*/) const {}
};

/// `Data` is a value or a span. `Result` makes the future's value from it.
template <class Data, class Op, class Result>
class Elementwise final : public ValueState<std::invoke_result_t<Result&, Data&, Op&>>,
                          public Collective {
  using Operand = OperandOf<Data>;
  static constexpr bool rounds = !std::integral<Operand> && !std::same_as<Op, NoOp>;
  static constexpr bool is_flat =
      Flat<Operand> && !std::is_empty_v<Operand> && !std::same_as<Data, std::vector<bool>>;
  /// Whether combining or decoding the elements runs any code of the program's.
  static constexpr bool runs_users_code =
      !std::derived_from<std::conditional_t<std::is_class_v<Op>, Op, Unit>, InfallibleOp> &&
      (std::same_as<Op, NoOp> ? !Flat<Operand> : op_id<Op> == 0 || !std::is_arithmetic_v<Operand>);

  /// The scope of a step, which runs on whichever thread polls.
  struct InStep {
    explicit InStep(const Elementwise& own) noexcept {
      if (!own.is_with_caller) mode.emplace(own.float_mode_);
    }

    struct Unused {
      explicit Unused(const auto& /*any*/) noexcept {}
    };
    std::optional<std::conditional_t<rounds, FloatModeScope, Unused>> mode;
    std::conditional_t<runs_users_code, NoRuntimeCalls, Unused> scope{"a reduction's operation"};
  };

 public:
  Elementwise(Data own, Op op, Result result, std::size_t members)
      : data_(std::move(own)), op_(std::move(op)), result_(std::move(result)), members_(members) {}

  void write(Writer& out, Slice slice) const override {
    const auto& operands = operands_of(data_);
    const std::size_t end = std::min<std::uint64_t>(slice.end, operands.size());
    if constexpr (is_flat) {
      out.write(operands.data() + slice.begin, (end - slice.begin) * sizeof(Operand));
    } else {
      for (std::size_t i = slice.begin; i < end; ++i) encode<Operand>(out, operands[i]);
    }
  }

  void merge(Reader& in, Slice slice, Merge merge) override {
    [[maybe_unused]] const InStep step(*this);
    if constexpr (!std::same_as<Op, NoOp>) {
      if (merge == Merge::before) {
        return update(in, slice, [this](Operand own, Operand other) {
          return combine(std::move(other), std::move(own));
        });
      }
      if (merge == Merge::after) {
        return update(in, slice, [this](Operand own, Operand other) {
          return combine(std::move(own), std::move(other));
        });
      }
    }
    auto&& operands = operands_of(data_);
    const std::size_t end = std::min<std::uint64_t>(slice.end, operands.size());
    if constexpr (is_flat) {
      in.read(static_cast<void*>(operands.data() + slice.begin),
              (end - slice.begin) * sizeof(Operand));
    } else {
      for (std::size_t i = slice.begin; i < end; ++i) operands[i] = decode<Operand>(in);
    }
  }

  std::span<std::byte> lendable() noexcept override {
    // Not many bools, which one member may hold in a vector and another in an array.
    if constexpr (is_flat && (!std::same_as<Operand, bool> || std::same_as<Data, bool>) &&
                  (std::same_as<Op, NoOp> || (op_id<Op> != 0 && std::is_arithmetic_v<Operand>))) {
      return std::as_writable_bytes(std::span(operands_of(data_)));
    }
    return {};
  }

  [[nodiscard]] bool may_fail_alone() const noexcept override { return runs_users_code; }

  void conclude() override {
    if constexpr (std::same_as<Op, op::Mean>) {
      const FloatModeScope mode(float_mode_);
      for (Operand& sum : operands_of(data_)) sum /= static_cast<Operand>(members_);
    }
    [[maybe_unused]] const std::conditional_t<std::same_as<Result, TheData>,
                                              typename InStep::Unused, InStep> step(*this);
    this->value.emplace(call_stored([this] { return result_(data_, op_); }));
  }

  void finish(std::exception_ptr error) noexcept override {
    try {
      // Moved, so that the caller's thread is the last to hold it.
      if (error) std::rethrow_exception(std::exchange(error, nullptr));
      if (!runs_users_code) conclude();
    } catch (...) {
      this->set_error(std::current_exception());
    }
    this->complete();
  }

 private:
  static auto callers_mode() noexcept {
    if constexpr (rounds) {
      return FloatMode::current();
    } else {
      return Unit{};
    }
  }

  template <class Combine>
  void update(Reader& in, Slice slice, Combine with) {
    auto&& operands = operands_of(data_);
    const std::size_t count = std::min<std::uint64_t>(slice.end, operands.size()) - slice.begin;
    if constexpr (is_flat) {
      Operand* __restrict const own = operands.data() + slice.begin;
      const std::byte* __restrict const others = in.take(count * sizeof(Operand));
      for (std::size_t i = 0; i < count; ++i)
        own[i] = with(own[i], load_bytes<Operand>(others + i * sizeof(Operand)));
    } else {
      for (std::size_t i = slice.begin; i < slice.begin + count; ++i) {
        operands[i] = with(std::move(operands[i]), decode<Operand>(in));
      }
    }
  }

  Operand combine(Operand lower, Operand higher) {
    return static_cast<Operand>(std::invoke(op_, std::move(lower), std::move(higher)));
  }

  Data data_;
  Op op_;
  Result result_;
  std::size_t members_;
  [[no_unique_address]] std::conditional_t<rounds, FloatMode, Unit> float_mode_ = callers_mode();
};

template <class Op, class Data>
Signature signature_of(const Data& data, Call call, Pe root) {
  const auto type = static_cast<std::uint16_t>(type_summary<OperandOf<Data>> + op_id<Op>);
  return {operands_of(data).size(), root, type, call};
}

template <class Data, class Op, class Result>
auto start_on_elements(TeamState& team, Call call, Pe root, Data data, Op op, Result result,
                       Waiting waiting = Waiting::later) {
  waiting == Waiting::at_once ? NoSuspendScope::check_wait() : NoSuspendScope::check_send();
  const Signature signature = signature_of<Op>(data, call, root);
  if (root != 0 || team.my_rank == team.size) check_call(team, signature);
  auto* state = new Elementwise(std::move(data), std::move(op), std::move(result), team.size);
  if (is_view<Data>) state->mark_borrowing();
  start_elementwise(team, *state, signature, sizeof(OperandOf<Data>), waiting);
  return Future<std::invoke_result_t<Result&, Data&, Op&>>(state);
}

/// Collective. An `all_reduce` on behalf of `call`.
template <class T, class Op>
T all_reduce_now(TeamState& team, T value, Op op, Call call) {
  return start_on_elements(team, call, 0, std::move(value), std::move(op), TheData{},
                           Waiting::at_once)
      .get();
}

}  // namespace lamellar::detail
