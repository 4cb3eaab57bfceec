#pragma once

#include <concepts>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/all_to_allv.hpp>
#include <lamellar/detail/collectives/elementwise.hpp>
#include <lamellar/detail/collectives/ranges.hpp>

namespace lamellar::detail {

/// The collectives of a Team.
class LAMELLAR_EXPORT TeamCollectives {
 public:
  /// Sends what is buffered, and publishes local writes. It does not wait for messages.
  void barrier(Where where = Where::current()) const;
  Future<void> async_barrier() const;

  /// Gives every member the combination of all the values.
  template <std::movable T, ReductionOf<T> Op>
  [[nodiscard]] T all_reduce(T value, Op op, Where where = Where::current()) const {
    const WaitSite site("all_reduce", where);
    return all_reduce_now(*team_state_, std::move(value), std::move(op), Call::all_reduce);
  }
  template <std::movable T, ReductionOf<T> Op>
  Future<T> async_all_reduce(T value, Op op) const {
    return start_on_elements(*team_state_, Call::all_reduce, 0, std::move(value), std::move(op),
                             TheData{});
  }

  /// The same for each element of a range, which the twin borrows.
  template <Target R, Combines<ValueOf<R>> Op>
  void all_reduce_in_place(R&& range, Op op, Where where = Where::current()) const {
    const Blocking site(Call::all_reduce_in_place, where);
    async_all_reduce_in_place(range, std::move(op)).get();
  }
  template <Target R, Combines<ValueOf<R>> Op>
  Future<void> async_all_reduce_in_place(R&& range, Op op) const {
    return start_on_elements(*team_state_, Call::all_reduce_in_place, 0, span_of(range),
                             std::move(op), Nothing{});
  }

  /// Gives the root the combination, and the others nothing.
  template <std::movable T, ReductionOf<T> Op>
  [[nodiscard]] std::optional<T> reduce(T value, Op op, Pe root,
                                        Where where = Where::current()) const {
    const Blocking site(Call::reduce, where);
    return async_reduce(std::move(value), std::move(op), root).get();
  }
  template <std::movable T, ReductionOf<T> Op>
  Future<std::optional<T>> async_reduce(T value, Op op, Pe root) const {
    return start_on_elements(*team_state_, Call::reduce, root, std::move(value), std::move(op),
                             [is_root = root == team_state_->my_rank](T& all, Op& /*op*/) {
                               return is_root ? std::optional<T>(std::move(all)) : std::nullopt;
                             });
  }

  /// Combines the ranges element by element, and gives each member its chunk, as `scatter` does.
  template <Range R, Combines<ValueOf<R>> Op>
  [[nodiscard]] std::vector<ValueOf<R>> reduce_scatter(const R& range, Op op,
                                                       Where where = Where::current()) const {
    const Blocking site(Call::reduce_scatter, where);
    return async_reduce_scatter(range, std::move(op)).get();
  }
  template <Range R, Combines<ValueOf<R>> Op, class Vector = std::vector<ValueOf<R>>>
  Future<Vector> async_reduce_scatter(const R& range, Op op) const {
    const auto own =
        Slice::share(std::ranges::size(range), team_state_->size, team_state_->my_rank);
    return start_on_elements(
        *team_state_, Call::reduce_scatter, 0,
        Vector(std::ranges::begin(range), std::ranges::end(range)), std::move(op),
        [own](Vector& all, Op& /*op*/) {
          const auto first =
              std::make_move_iterator(all.begin()) + static_cast<std::ptrdiff_t>(own.begin);
          return Vector(first, first + static_cast<std::ptrdiff_t>(own.size()));
        });
  }

  /// Gives each member the combination of the values up to its own.
  template <std::movable T, ScanOf<T> Op>
  [[nodiscard]] T inclusive_scan(T value, Op op, Where where = Where::current()) const {
    const Blocking site(Call::inclusive_scan, where);
    return async_inclusive_scan(std::move(value), std::move(op)).get();
  }
  template <std::movable T, ScanOf<T> Op>
  Future<T> async_inclusive_scan(T value, Op op) const {
    return start_on_elements(*team_state_, Call::inclusive_scan, 0, std::move(value), std::move(op),
                             TheData{});
  }

  /// Gives each member the combination of its `init` and the values before its own.
  template <std::movable T, ScanOf<T> Op>
  [[nodiscard]] T exclusive_scan(T value, Op op, std::type_identity_t<T> init,
                                 Where where = Where::current()) const {
    const Blocking site(Call::exclusive_scan, where);
    return async_exclusive_scan(std::move(value), std::move(op), std::move(init)).get();
  }
  template <std::movable T, ScanOf<T> Op>
  Future<T> async_exclusive_scan(T value, Op op, std::type_identity_t<T> init) const {
    if (operands_of(init).size() != operands_of(value).size()) {
      refuse(*team_state_, {.call = Call::exclusive_scan},
             "exclusive_scan needs an init with as many elements as the value");
    }
    return start_on_elements(
        *team_state_, Call::exclusive_scan, 0, std::move(value), std::move(op),
        [init = std::move(init), is_first = team_state_->my_rank == 0](T& before,
                                                                       Op& combine) mutable {
          auto&& own = operands_of(init);
          for (std::size_t i = 0; i < own.size() && !is_first; ++i) {
            using Operand = OperandOf<T>;
            own[i] = static_cast<Operand>(std::invoke(combine, Operand(std::move(own[i])),
                                                      Operand(std::move(operands_of(before)[i]))));
          }
          return std::move(init);
        });
  }

  /// Gives every member the root's value; the others' are not read.
  template <std::movable T>
  [[nodiscard]] T broadcast(const T& value, Pe root, Where where = Where::current()) const {
    const Blocking site(Call::broadcast, where);
    return moving<T, AsOne>(Call::broadcast, root, Waiting::at_once).of_value(value).get();
  }
  template <std::movable T>
  Future<T> async_broadcast(const T& value, Pe root) const {
    return moving<T, AsOne>(Call::broadcast, root).of_value(value);
  }

  /// Copies the root's range over the others', which have the same length. The twin borrows it.
  template <Target R>
  void broadcast_in_place(R&& range, Pe root, Where where = Where::current()) const {
    const Blocking site(Call::broadcast_in_place, where);
    async_broadcast_in_place(range, root).get();
  }
  template <Target R>
  Future<void> async_broadcast_in_place(R&& range, Pe root) const {
    return start_on_elements(*team_state_, Call::broadcast_in_place, root, span_of(range), NoOp{},
                             Nothing{});
  }

  /// Gives each member its chunk of the root's range. The first `size % num_pes()` chunks have one
  /// more element. The others' ranges are not read.
  template <Range R>
  [[nodiscard]] std::vector<ValueOf<R>> scatter(const R& range, Pe root,
                                                Where where = Where::current()) const {
    const Blocking site(Call::scatter, where);
    return moving<std::vector<ValueOf<R>>, AsOne>(Call::scatter, root, Waiting::at_once)
        .of_elements(span_of(range))
        .get();
  }
  template <Range R, class Vector = std::vector<ValueOf<R>>>
  Future<Vector> async_scatter(const R& range, Pe root) const {
    return moving<Vector, AsOne>(Call::scatter, root).of_elements(span_of(range));
  }

  /// Gives the root every member's value by rank, and the others an empty vector.
  template <std::movable T>
  [[nodiscard]] std::vector<T> gather(const T& value, Pe root,
                                      Where where = Where::current()) const {
    const Blocking site(Call::gather, where);
    return moving<T, AsVector>(Call::gather, root, Waiting::at_once).of_value(value).get();
  }
  template <std::movable T>
  Future<std::vector<T>> async_gather(const T& value, Pe root) const {
    return moving<T, AsVector>(Call::gather, root).of_value(value);
  }

  /// Gives every member all the values by rank.
  template <std::movable T>
  [[nodiscard]] std::vector<T> all_gather(const T& value, Where where = Where::current()) const {
    const Blocking site(Call::all_gather, where);
    return moving<T, AsVector>(Call::all_gather, 0, Waiting::at_once).of_value(value).get();
  }
  template <std::movable T>
  Future<std::vector<T>> async_all_gather(const T& value) const {
    return moving<T, AsVector>(Call::all_gather, 0).of_value(value);
  }

  /// Gives the root the ranges, of any lengths, joined in rank order.
  template <Range R>
  [[nodiscard]] std::vector<ValueOf<R>> gatherv(const R& range, Pe root,
                                                Where where = Where::current()) const {
    const Blocking site(Call::gatherv, where);
    return moving<std::vector<ValueOf<R>>, AsOne>(Call::gatherv, root, Waiting::at_once)
        .of_elements(span_of(range))
        .get();
  }
  template <Range R, class Vector = std::vector<ValueOf<R>>>
  Future<Vector> async_gatherv(const R& range, Pe root) const {
    return moving<Vector, AsOne>(Call::gatherv, root).of_elements(span_of(range));
  }

  /// Gives every member the ranges, of any lengths, joined in rank order.
  template <Range R>
  [[nodiscard]] std::vector<ValueOf<R>> all_gatherv(const R& range,
                                                    Where where = Where::current()) const {
    const Blocking site(Call::all_gatherv, where);
    return moving<std::vector<ValueOf<R>>, AsOne>(Call::all_gatherv, 0, Waiting::at_once)
        .of_elements(span_of(range))
        .get();
  }
  template <Range R, class Vector = std::vector<ValueOf<R>>>
  Future<Vector> async_all_gatherv(const R& range) const {
    return moving<Vector, AsOne>(Call::all_gatherv, 0).of_elements(span_of(range));
  }

  /// Sends entry `i` to rank `i`, and gives what each rank sent to this one. There is one entry for
  /// each member; entries may be vectors of any lengths.
  template <std::movable T>
  [[nodiscard]] std::vector<T> all_to_all(const std::vector<T>& entries,
                                          Where where = Where::current()) const {
    const Blocking site(Call::all_to_all, where);
    return moving<T, AsVector>(Call::all_to_all, 0, Waiting::at_once).of_values(entries).get();
  }
  template <std::movable T>
  Future<std::vector<T>> async_all_to_all(const std::vector<T>& entries) const {
    return moving<T, AsVector>(Call::all_to_all, 0).of_values(entries);
  }

  /// Sends the first `counts[0]` values to rank 0, the next `counts[1]` to rank 1, and so on. Gives
  /// `{values, counts}` of what each rank sent to this one.
  template <Range R, Counts C = std::initializer_list<std::size_t>>
  [[nodiscard]] Received<ValueOf<R>> all_to_allv(const R& values, const C& counts,
                                                 Where where = Where::current()) const {
    const Blocking site(Call::all_to_allv, where);
    return start_all_to_allv(*team_state_, span_of(values), counts, Waiting::at_once).get();
  }
  template <Range R, Counts C = std::initializer_list<std::size_t>>
  Future<Received<ValueOf<R>>> async_all_to_allv(const R& values, const C& counts) const {
    return start_all_to_allv(*team_state_, span_of(values), counts, Waiting::later);
  }

  /// Sends each value to rank `owner_of(value)`, which is called once for each, in order. Gives
  /// those that were sent to this one, by source and in order.
  template <Range R, OwnerOf<ValueOf<R>> F>
  [[nodiscard]] std::vector<ValueOf<R>> exchange(const R& values, F&& owner_of,
                                                 Where where = Where::current()) const {
    const Blocking site(Call::exchange, where);
    return async_exchange(values, owner_of).get();
  }
  template <Range R, OwnerOf<ValueOf<R>> F>
  Future<std::vector<ValueOf<R>>> async_exchange(const R& values, F&& owner_of) const {
    return start_exchange_by_owner<ValueOf<R>>(*team_state_, span_of(values), owner_of);
  }

 protected:
  explicit TeamCollectives(TeamState& team) noexcept : team_state_(&team) {}
  TeamCollectives(const TeamCollectives&) = default;
  TeamCollectives& operator=(const TeamCollectives&) = default;
  ~TeamCollectives() = default;

  TeamState* team_state_;

 private:
  /// Begins a call that waits for its result. Throws Error, with nothing sent, where it may not.
  class Blocking {
   public:
    Blocking(Call call, Where where) : site_(name_of(call), where) {
      NoSuspendScope::check_wait();
      warn_of_blocking(call);
    }

   private:
    WaitSite site_;
  };

  template <class T, template <class> class As>
  [[nodiscard]] ExchangeOf<T, As> moving(Call call, Pe root,
                                         Waiting waiting = Waiting::later) const {
    return {*team_state_, call, root, waiting};
  }
};

}  // namespace lamellar::detail
