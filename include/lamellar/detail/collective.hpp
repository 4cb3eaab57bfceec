#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamellar/detail/codec.hpp>
#include <lamellar/detail/group.hpp>
#include <lamellar/future.hpp>
#include <lamellar/op.hpp>

// The typed side of a collective. Who sends to whom, and when, is compiled into the library.
namespace lamellar::detail {

/// What the program called, for the message when members disagree.
enum class Call : std::uint8_t {
  barrier,
  all_reduce,
  quiesce,
  for_each_line,
  make_darc,
  make_array,
  end_world,
};

/// What all members must agree on.
struct Signature {
  std::uint64_t size = 0;  ///< Elements.
  std::uint16_t type = 0;  ///< A summary of the element type and the operation.
  Call call = Call::barrier;

  bool operator==(const Signature&) const = default;
};

enum class Pattern : std::uint8_t {
  dissemination,  ///< Every member hears, through others, from every member.
  doubling,       ///< Every member ends with all values, combined in rank order.
};

/// How a value that arrives relates to the one that a member holds.
enum class Merge : std::uint8_t { before, after, replace };

/// Whether the caller is about to wait for the result.
enum class Waiting : std::uint8_t { at_once, later };

/// One member's part in one collective. It is advanced by whichever thread polls.
class Collective {
 public:
  virtual void write(Writer& out) const = 0;
  virtual void merge(Reader& in, Merge merge) = 0;
  /// Gives the result to the future, which may destroy this object.
  virtual void finish(std::exception_ptr error) noexcept = 0;

 protected:
  ~Collective() = default;
};

LAMELLAR_EXPORT void start_collective(Group& group, Collective& collective, Signature signature,
                                      Pattern pattern, Waiting waiting) noexcept;

template <class T>
concept Elementwise = is_instance<T, std::vector> || is_array<T>;

template <class T>
struct OperandOf {
  using Type = T;
};
template <Elementwise T>
struct OperandOf<T> {
  using Type = typename T::value_type;
};

/// `Op` combines two `T`s, or two elements where `T` is a vector or an array.
template <class Op, class T, class Operand = typename OperandOf<T>::Type>
concept ReductionOf = std::is_invocable_r_v<Operand, std::decay_t<Op>&, Operand, Operand>;

template <class Op>
inline constexpr OpId op_id = OpId::user;
template <class Op>
  requires std::same_as<decltype(Op::id), const OpId>
inline constexpr OpId op_id<Op> = Op::id;

template <class T, class Op>
class Reduction final : public ValueState<T>, public Collective {
  using Operand = typename OperandOf<T>::Type;

 public:
  Reduction(T own, Op op, std::size_t members)
      : partial_(std::move(own)), op_(std::move(op)), members_(members) {}

  [[nodiscard]] Signature signature(Call call) const {
    Signature signature{.size = 1, .type = type_summary(), .call = call};
    if constexpr (Elementwise<T>) signature.size = partial_.size();
    return signature;
  }

  void write(Writer& out) const override { encode(out, partial_); }

  void merge(Reader& in, Merge merge) override {
    T other = decode<T>(in);
    if (merge != Merge::after) std::swap(partial_, other);
    if (merge == Merge::replace) return;
    if constexpr (Elementwise<T>) {
      for (std::size_t i = 0; i < partial_.size(); ++i) {
        partial_[i] = combine(std::move(partial_[i]), std::move(other[i]));
      }
    } else {
      partial_ = combine(std::move(partial_), std::move(other));
    }
  }

  void finish(std::exception_ptr error) noexcept override {
    if constexpr (std::same_as<Op, op::Mean> && Elementwise<T>) {
      for (Operand& element : partial_) element /= static_cast<Operand>(members_);
    } else if constexpr (std::same_as<Op, op::Mean>) {
      partial_ /= static_cast<T>(members_);
    }
    this->value.emplace(std::move(partial_));
    this->set_error(std::move(error));
    this->complete();
  }

 private:
  static constexpr std::uint16_t type_summary() {
    return static_cast<std::uint16_t>(sizeof(Operand) << 7 | std::size_t{Elementwise<T>} << 6 |
                                      std::size_t{std::is_floating_point_v<Operand>} << 5 |
                                      std::size_t{std::is_signed_v<Operand>} << 4 |
                                      static_cast<std::size_t>(op_id<Op>));
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): some operations take them by value
  Operand combine(Operand lower, Operand higher) {
    return static_cast<Operand>(std::invoke(op_, std::move(lower), std::move(higher)));
  }

  T partial_;
  Op op_;
  std::size_t members_;
};

template <class T, class Op>
Future<T> start_all_reduce(Group& group, T value, Op op, Call call, Waiting waiting) {
  auto* reduction = new Reduction<T, Op>(std::move(value), std::move(op), group.size);
  start_collective(group, *reduction, reduction->signature(call), Pattern::doubling, waiting);
  return Future<T>(reduction);
}

}  // namespace lamellar::detail
