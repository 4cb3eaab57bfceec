#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <lamellar/context.hpp>
#include <lamellar/detail/collective.hpp>
#include <lamellar/detail/remote_call.hpp>
#include <lamellar/future.hpp>
#include <lamellar/op.hpp>

namespace lamellar {

/// A set of PEs that send to each other and call collectives together. It is a cheap handle that
/// can be copied and sent in a message, and is valid while the World lives.
///
/// A handler is a lambda without captures, a plain function or a function object that can travel.
/// It may take a `Context&` first. Arguments are converted to its parameters and copied before the
/// call returns. Any sending call may wait for credit, and other handlers then run on the thread.
/// Nothing is ordered until it is waited for. A bad PE or argument throws Error, and sends nothing.
class LAMELLAR_EXPORT Team {
 public:
  explicit Team(detail::Group& group) noexcept : group_(&group) {}

  // Not trivial, so that a struct which holds a Team is never sent as its bytes.
  Team(const Team& other) noexcept : group_(other.group_) {}  // NOLINT(*-use-equals-default)
  Team& operator=(const Team&) = default;
  ~Team() = default;

  [[nodiscard]] Pe my_pe() const noexcept { return group_->my_rank; }
  [[nodiscard]] std::size_t num_pes() const noexcept { return group_->size; }

  /// A member's rank in the world.
  [[nodiscard]] Pe world_pe(Pe pe) const { return group_->world_pe(pe); }
  /// A world PE's rank in this team, if it is a member.
  [[nodiscard]] std::optional<Pe> team_pe(Pe world_pe) const noexcept;

  /// Runs `f(args...)` on a PE, with no reply. If it throws, the job ends.
  template <detail::Callable F, class... Args>
  [[gnu::always_inline]] void post(Pe pe, F&& f, Args&&... args) const {
    detail::Group& group = *group_;
    const Pe target = group.world_pe(pe);
    detail::with_message<detail::RunKind::one_way>(
        [&](const detail::Handler& handler, const auto&... values)
            __attribute__((always_inline)) { detail::send(group, target, handler, values...); },
        std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// Posts to every member, this one included.
  template <detail::Callable F, class... Args>
  void post_all(F&& f, Args&&... args) const {
    detail::with_message<detail::RunKind::one_way>(
        [this](const detail::Handler& handler, const auto&... values) {
          for (std::size_t turn = 0; turn < group_->size; ++turn) {
            detail::send(*group_, group_->staggered(turn), handler, values...);
          }
        },
        std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// Runs `f(args...)` on a PE. The future gives its result, or throws RemoteError with the text
  /// of its exception. If `f` returns a future, this one gives that one's result.
  template <detail::Callable F, class... Args>
  Future<detail::ResultOf<F>> exec_am_pe(Pe pe, F&& f, Args&&... args) const {
    const Pe target = group_->world_pe(pe);
    auto state = std::make_unique<detail::SingleReply<detail::ResultOf<F>>>();
    detail::with_message<detail::RunKind::request>(
        [&](const detail::Handler& handler, const auto&... values) {
          detail::send(*group_, target, handler, state->token(), values...);
        },
        std::forward<F>(f), std::forward<Args>(args)...);
    return Future<detail::ResultOf<F>>(state.release());
  }

  /// Runs `f(args...)` on every member. The future gives a vector of the results by rank, or
  /// nothing where `f` returns nothing. It is ready when all have finished, even if one threw.
  template <detail::Callable F, class... Args>
  auto exec_am_all(F&& f, Args&&... args) const {
    using Part = detail::ResultOf<F>;
    using Result =
        std::conditional_t<std::is_void_v<Part>, void, std::vector<detail::Stored<Part>>>;
    return detail::request_all<Result, std::identity>(*group_, std::forward<F>(f),
                                                      std::forward<Args>(args)...);
  }

  /// Local. Waits for every message, array operation and task that this PE started. Throws Error
  /// in a task or handler.
  void wait_all() const;

  /// Collective. Sends what is buffered, and returns when every member has called it. It publishes
  /// local writes, but does not wait for messages.
  void barrier() const;
  Future<void> async_barrier() const;

  /// Collective. Returns when all work has finished, including what handlers started in turn.
  /// A PE that leaves first may send again at once, so follow a read of what handlers wrote with
  /// a `barrier`. Throws Error in a task or handler.
  void quiesce() const;

  /// Collective. Combines every member's value in rank order, and gives each the same bits. `op`
  /// is one of `lamellar::op` or any associative callable that does not call the runtime. For a
  /// vector or an array it gets elements, and unequal lengths throw CollectiveMismatch.
  template <std::movable T, detail::ReductionOf<T> Op>
  [[nodiscard]] T all_reduce(T value, Op op) const {
    return detail::start_all_reduce(*group_, std::move(value), std::move(op),
                                    detail::Call::all_reduce, detail::Waiting::at_once)
        .get();
  }
  template <std::movable T, detail::ReductionOf<T> Op>
  Future<T> async_all_reduce(T value, Op op) const {
    return detail::start_all_reduce(*group_, std::move(value), std::move(op),
                                    detail::Call::all_reduce, detail::Waiting::later);
  }

  /// Collective. Calls `f` with each line of a text file, without its line end, on exactly one
  /// member; each reads only its share. If the file cannot be read or `f` throws, every member
  /// throws an Error with the file, the first such line's number and the reason.
  template <std::invocable<std::string_view> F>
  void for_each_line(const std::filesystem::path& path, F&& f) const {
    visit_lines(path, [&f](std::string_view line) { std::invoke(f, line); });
  }

  bool operator==(const Team&) const = default;

  friend detail::Group& group_of(const Team& team) noexcept { return *team.group_; }

 private:
  void visit_lines(const std::filesystem::path& path,
                   detail::FunctionRef<void(std::string_view)> visit) const;

  detail::Group* group_;
};

template <>
struct detail::OwnCodec<Team> {
  static void write(Writer& out, const Team& team) { encode(out, group_of(team).id); }
  static Team read(Reader& in) { return Team(find_group(*in.group, decode<GroupId>(in))); }
};

}  // namespace lamellar
