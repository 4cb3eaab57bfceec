#pragma once

#include <cstddef>
#include <cstdint>

#include <lamellar/error.hpp>

namespace lamellar {

namespace detail {
/// What a Schedule holds.
struct ScheduleSpec {
  enum class Kind : std::uint8_t { work_stealing, fixed, chunk, guided };

  Kind kind = Kind::work_stealing;
  std::size_t chunk_size = 1;
};
}  // namespace detail

/// How a parallel loop divides its indices among the workers. The default is `work_stealing`.
class Schedule {
  using Kind = detail::ScheduleSpec::Kind;

 public:
  constexpr Schedule() = default;

  static const Schedule fixed;          ///< One equal, contiguous part for each worker.
  static const Schedule dynamic;        ///< Workers take one index at a time.
  static const Schedule guided;         ///< Workers take pieces that shrink towards the end.
  static const Schedule work_stealing;  ///< Like `fixed`, but idle workers help with other parts.

  /// Workers take `size` indices at a time. Throws Error for 0.
  [[nodiscard]] static constexpr Schedule chunk(std::size_t size) {
    if (size == 0) throw Error("Schedule::chunk needs a size of at least 1");
    return {Kind::chunk, size};
  }

  /// Not public.
  friend constexpr detail::ScheduleSpec spec_of(Schedule schedule) noexcept {
    return schedule.sharing_;
  }

 private:
  constexpr Schedule(Kind kind, std::size_t chunk_size) : sharing_{kind, chunk_size} {}

  detail::ScheduleSpec sharing_;
};

inline constexpr Schedule Schedule::fixed{Kind::fixed, 1};
inline constexpr Schedule Schedule::dynamic{Kind::chunk, 1};
inline constexpr Schedule Schedule::guided{Kind::guided, 1};
inline constexpr Schedule Schedule::work_stealing{};

}  // namespace lamellar
