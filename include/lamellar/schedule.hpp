#pragma once

#include <cstddef>
#include <cstdint>

#include <lamellar/error.hpp>

namespace lamellar {

/// How a parallel loop divides its indices among the workers. The default is `work_stealing`.
class Schedule {
 public:
  enum class Kind : std::uint8_t { work_stealing, fixed, chunk, guided };

  constexpr Schedule() = default;

  static const Schedule fixed;          ///< One equal, contiguous part for each worker.
  static const Schedule dynamic;        ///< Workers take one index at a time.
  static const Schedule guided;         ///< Workers take pieces that shrink towards the end.
  static const Schedule work_stealing;  ///< Like `fixed`, but idle workers help with other parts.

  /// Workers take `size` indices at a time. Throws Error for 0.
  static constexpr Schedule chunk(std::size_t size) {
    if (size == 0) throw Error("Schedule::chunk needs a size of at least 1");
    return {Kind::chunk, size};
  }

  /// `dynamic` is `Kind::chunk` with a size of 1.
  [[nodiscard]] constexpr Kind kind() const noexcept { return kind_; }
  [[nodiscard]] constexpr std::size_t chunk_size() const noexcept { return chunk_size_; }

 private:
  constexpr Schedule(Kind kind, std::size_t chunk_size) : kind_(kind), chunk_size_(chunk_size) {}

  Kind kind_ = Kind::work_stealing;
  std::size_t chunk_size_ = 1;
};

inline constexpr Schedule Schedule::fixed{Kind::fixed, 1};
inline constexpr Schedule Schedule::dynamic{Kind::chunk, 1};
inline constexpr Schedule Schedule::guided{Kind::guided, 1};
inline constexpr Schedule Schedule::work_stealing{};

}  // namespace lamellar
