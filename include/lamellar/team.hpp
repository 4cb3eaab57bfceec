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

#include <lamellar/arch.hpp>
#include <lamellar/collectives.hpp>
#include <lamellar/context.hpp>
#include <lamellar/detail/messaging/remote_call.hpp>
#include <lamellar/future.hpp>
#include <lamellar/op.hpp>

namespace lamellar {

/// A set of PEs that send to each other and call collectives together. It is a cheap handle that
/// can be copied and sent in a message, and the team lives while any PE holds one. A PE that is no
/// member may hold one too, but can only ask it about its members and pass it on.
///
/// A handler is a lambda without captures, a plain function or a function object that can travel.
/// It may take a `Context&` first. Arguments are converted to its parameters and copied before the
/// call returns. Any sending call may wait for credit, and other handlers then run on the thread.
/// Nothing is ordered until it is waited for. A bad PE or argument throws Error, and sends nothing.
///
/// Every member calls the collectives, in the same order, and none returns before
/// all have entered it. If the members' calls, roots, types or lengths differ, all throw
/// CollectiveMismatch. Each has an `async_` twin that gives a future; any number may be open.
///
/// Values are anything that travels, and a range is any contiguous one. An `op` is one of
/// `lamellar::op`, or an associative callable that does not call the runtime. It is applied in rank
/// order, and to the elements of a vector or an array. Floating-point results have the same bits on
/// every member and in every run.
class LAMELLAR_EXPORT Team : public detail::TeamCollectives {
  using Where = detail::Where;

 public:
  explicit Team(detail::TeamState& team) noexcept
      : TeamCollectives(team), owner_(detail::hold(team.owner)) {}

  // It is never empty, so a move copies.
  Team(const Team&) = default;
  Team& operator=(const Team&) = default;
  ~Team() = default;

  /// Throws Error on a PE that is no member.
  [[nodiscard]] Pe my_pe() const {
    team_state_->require_member();
    return team_state_->my_rank;
  }
  [[nodiscard]] std::size_t num_pes() const noexcept { return team_state_->size; }

  /// A member's rank in the world.
  [[nodiscard]] Pe world_pe(Pe pe) const { return team_state_->world_pe(pe); }
  /// A world PE's rank in this team, if it is a member.
  [[nodiscard]] std::optional<Pe> team_pe(Pe world_pe) const noexcept;

  /// Runs `f(args...)` on a PE, with no reply. If it throws, the job ends.
  template <detail::Callable F, class... Args>
  [[gnu::always_inline]] void post(Pe pe, F&& f, Args&&... args) const {
    detail::TeamState& team = *team_state_;
    const Pe target = team.world_pe(pe);
    detail::with_message<detail::Sent::post>(
        [&](const detail::Handler& handler, const auto&... values)
            __attribute__((always_inline)) { detail::send(team, target, handler, values...); },
        std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// Posts to every member, this one included.
  template <detail::Callable F, class... Args>
  void post_all(F&& f, Args&&... args) const {
    detail::with_message<detail::Sent::post>(
        [this](const detail::Handler& handler, const auto&... values) {
          detail::send_to_all(*team_state_, handler, [](auto send_one) { send_one(); }, values...);
        },
        std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// Runs `f(args...)` on a PE. The future gives its result, or throws RemoteError with the text
  /// of its exception. If `f` returns a future, this one gives that one's result.
  template <detail::Callable F, class... Args>
  Future<detail::ResultOf<F>> exec_am_pe(Pe pe, F&& f, Args&&... args) const {
    const Pe target = team_state_->world_pe(pe);
    auto state = std::make_unique<detail::SingleReply<detail::ResultOf<F>>>();
    detail::with_message<detail::Sent::request>(
        [&](const detail::Handler& handler, const auto&... values) {
          detail::send(*team_state_, target, handler, state->token(), values...);
        },
        std::forward<F>(f), std::forward<Args>(args)...);
    return Future<detail::ResultOf<F>>(state.release());
  }

  /// Runs `f(args...)` on every member. The future gives a vector of the results by rank, or
  /// nothing where `f` returns nothing. It is ready when all have finished, even if one threw.
  template <detail::Callable F, class... Args>
  auto exec_am_all(F&& f, Args&&... args) const {
    return detail::request_all<detail::ManyOf<detail::ResultOf<F>>, std::identity>(
        *team_state_, std::forward<F>(f), std::forward<Args>(args)...);
  }

  /// Local. Waits for every message, operation and task that this PE started, on any team. Throws
  /// Error in a task or handler: use a TaskGroup there.
  void wait_all(detail::Where where = detail::Where::current()) const;

  /// Collective. Returns when all work on this team and its objects has finished, including what
  /// handlers started on them in turn. The world's covers every team, and tasks. A PE that leaves
  /// first may send again at once, so follow a read of what handlers wrote with a `barrier`. Throws
  /// Error in a task or handler.
  void quiesce(detail::Where where = detail::Where::current()) const;

  /// Collective. The members that give the same colour form a team, ranked by key and then as here.
  [[nodiscard]] Team split(std::int64_t color, std::int64_t key = 0,
                           detail::Where where = detail::Where::current()) const;

  /// Collective. The members that can share memory form a team, ranked as here.
  [[nodiscard]] Team split_by_host() const;

  /// Collective, with the same argument on every member. The team of those ranks, in that order;
  /// empty on the others. Throws Error for a rank that is listed twice or that no member has.
  [[nodiscard]] std::optional<Team> subteam(StridedArch arch) const;
  [[nodiscard]] std::optional<Team> subteam(BlockedArch arch) const {
    return subteam(StridedArch{arch.start, 1, arch.count});
  }
  template <std::ranges::input_range R>
    requires std::integral<std::ranges::range_value_t<R>>
  [[nodiscard]] std::optional<Team> subteam(R&& ranks) const {
    std::vector<Pe> list;
    for (const auto rank : ranks) list.push_back(static_cast<Pe>(rank));
    return team_of(list);
  }
  /// A braced list is one of ranks.
  [[nodiscard]] std::optional<Team> subteam(std::initializer_list<Pe> ranks) const {
    return team_of({ranks.begin(), ranks.size()});
  }

  /// Collective. Calls `f` with each line of a text file, without its line end, on exactly one
  /// member; each reads one run of lines, in rank order, and calls `f` on them in turn. If the file
  /// cannot be read or `f` throws, every member throws an Error with the file, the first such
  /// line's number and the reason.
  template <std::invocable<std::string_view> F>
  void for_each_line(const std::filesystem::path& path, F&& f) const {
    visit_lines(path, [&f](std::string_view line) { std::invoke(f, line); });
  }

  /// True for handles to one team, not for two teams with the same members.
  bool operator==(const Team& other) const noexcept { return team_state_ == other.team_state_; }

  /// Not public.
  friend detail::TeamState& team_state_of(const Team& team) noexcept { return *team.team_state_; }

 private:
  void visit_lines(const std::filesystem::path& path,
                   detail::FunctionRef<void(std::string_view)> visit) const;

  [[nodiscard]] std::optional<Team> team_of(std::span<const Pe> ranks) const;

  detail::Handle owner_;
};

template <>
struct LAMELLAR_EXPORT detail::OwnCodec<Team> {
  static void write(Writer& out, const Team& team);
  static Team read(Reader& in);
};

}  // namespace lamellar
