#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamellar/arch.hpp>
#include <lamellar/collectives.hpp>
#include <lamellar/context.hpp>
#include <lamellar/detail/messaging/remote_call.hpp>
#include <lamellar/detail/support/cells.hpp>
#include <lamellar/files.hpp>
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
    auto state = std::make_unique_for_overwrite<detail::SingleReply<detail::ResultOf<F>>>();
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

  /// @name Text files
  /// These are collective. Each record goes to exactly one member, which calls `f` on its own one
  /// after another, on the calling thread. A text that `f` gets is valid until it returns. If a
  /// file cannot be read or `f` throws, every member throws the same Error, with the file, the line
  /// and the reason of the first such fault.
  /// @{

  /// Gives lines without their ends. Each member gets one run of a plain file's, in rank order.
  template <std::invocable<std::string_view> F>
  void for_each_line(const FileSource& source, F&& f) const {
    visit_lines(source, [&f](std::string_view line) { std::invoke(f, line); });
  }

  /// Gives records of several lines, with their line ends. `starts_record(text)` says whether one
  /// begins with the first line of `text`, which holds at least eight lines unless the file ends or
  /// they are over 32 MiB. It may be asked about a line more than once, and on any member.
  template <std::predicate<std::string_view> Starts, std::invocable<std::string_view> F>
  void for_each_record(const FileSource& source, Starts&& starts_record, F&& f) const {
    visit_records(
        source,
        [&](std::string_view text) { return static_cast<bool>(std::invoke(starts_record, text)); },
        [&f](std::string_view record) { std::invoke(f, record); });
  }

  /// Calls `f(Ts...)` for each row of a CSV or TSV file, with the columns that its heading names
  /// so, in any case. A type is a number, a string or a view of one, or an optional of those, which
  /// is empty where the cell is.
  template <detail::CellValue... Ts, std::invocable<Ts...> F>
    requires(sizeof...(Ts) != 0)
  void for_each_row(const FileSource& source, const std::vector<std::string>& names,
                    const CsvFormat& format, F&& f) const {
    static constexpr std::array types{detail::column_type<Ts>()...};
    visit_rows(source, types, names, format, [&f](std::span<const detail::Cell> cells) {
      [&]<std::size_t... Is>(std::index_sequence<Is...> /*columns*/) {
        std::invoke(f, cells[Is].template as<Ts>()...);
      }(std::index_sequence_for<Ts...>());
    });
  }
  template <detail::CellValue... Ts, std::invocable<Ts...> F>
  void for_each_row(const FileSource& source, const std::vector<std::string>& names, F&& f) const {
    for_each_row<Ts...>(source, names, CsvFormat{}, f);
  }
  /// The same with the first columns.
  template <detail::CellValue... Ts, std::invocable<Ts...> F>
  void for_each_row(const FileSource& source, const CsvFormat& format, F&& f) const {
    for_each_row<Ts...>(source, {}, format, f);
  }
  template <detail::CellValue... Ts, std::invocable<Ts...> F>
  void for_each_row(const FileSource& source, F&& f) const {
    for_each_row<Ts...>(source, {}, CsvFormat{}, f);
  }

  /// Calls `f(from, to)` or `f(from, to, weight)` for each edge of an edge list or a Matrix Market
  /// file, as it is written there. The weight is 1 if the file has none.
  template <class F>
    requires std::invocable<F, std::uint64_t, std::uint64_t> ||
             std::invocable<F, std::uint64_t, std::uint64_t, double>
  EdgeFileInfo for_each_edge(const FileSource& source, F&& f) const {
    if constexpr (std::invocable<F, std::uint64_t, std::uint64_t, double>) {
      return visit_edges(source, true, [&f](std::uint64_t from, std::uint64_t to, double weight) {
        std::invoke(f, from, to, weight);
      });
    } else {
      return visit_edges(source, false,
                         [&f](std::uint64_t from, std::uint64_t to, double /*weight*/) {
                           std::invoke(f, from, to);
                         });
    }
  }
  /// @}

  /// Collective. Writes the members' texts in rank order, compressed if the name ends in .gz, .bz2,
  /// .xz or .zst. A file that was there is replaced only once the new one is whole and on disk. If
  /// it cannot be written, every member throws the same Error.
  void write_text(const std::filesystem::path& path, std::string_view text) const;

  /// True for handles to one team, not for two teams with the same members.
  bool operator==(const Team& other) const noexcept { return team_state_ == other.team_state_; }

  /// Not public.
  friend detail::TeamState& team_state_of(const Team& team) noexcept { return *team.team_state_; }

 private:
  void visit_lines(const FileSource& source,
                   detail::FunctionRef<void(std::string_view)> visit) const;
  void visit_records(const FileSource& source,
                     detail::FunctionRef<bool(std::string_view)> starts_record,
                     detail::FunctionRef<void(std::string_view)> visit) const;
  void visit_rows(const FileSource& source, std::span<const detail::ColumnType> types,
                  std::span<const std::string> names, const CsvFormat& format,
                  detail::VisitRow visit) const;
  EdgeFileInfo visit_edges(
      const FileSource& source, bool wants_weights,
      detail::FunctionRef<void(std::uint64_t, std::uint64_t, double)> visit) const;

  [[nodiscard]] std::optional<Team> team_of(std::span<const Pe> ranks) const;

  detail::Handle owner_;
};

template <>
struct LAMELLAR_EXPORT detail::OwnCodec<Team> {
  static void write(Writer& out, const Team& team);
  static Team read(Reader& in);
};

}  // namespace lamellar
