#pragma once

#include <cstddef>
#include <vector>

#include <lamellar/detail/containers/array_part.hpp>
#include <lamellar/schedule.hpp>

// The part of an iterator that knows no types: which elements it visits, on which workers, and
// under which locks.
namespace lamellar::detail {

/// Which of a source's positions a loop visits.
struct Selection {
  std::size_t first = 0;
  std::size_t step = 1;
  std::size_t count = 0;

  bool operator==(const Selection&) const = default;
};

/// Some of a loop's elements, for one worker.
class LoopPiece {
 public:
  /// Gives stretches whose offsets are those of the source, and whose indices are its positions.
  virtual void for_each_stretch(FunctionRef<void(const Stretch&)> visit) const = 0;

  std::size_t first = 0;  ///< Orders the pieces.

 protected:
  ~LoopPiece() = default;
};

struct LAMELLAR_EXPORT Loop {
  /// Positions are an array's indices if it is distributed, and else this PE's offsets.
  Loop(const Handle& array, View array_view, bool is_distributed);

  // These throw Error for what they cannot do.
  void skip(std::size_t count);
  void take(std::size_t count);
  void step_by(std::size_t step);
  void zip(const Loop& other);
  /// Makes each position stand for that many of those selected, and gives which those were.
  View chunk(std::size_t length);

  /// Calls `body` with each piece, on this PE's workers, and then `finish`. If the loop is
  /// distributed this is collective, and what either throws on one member is thrown on all.
  void run(FunctionRef<void(const LoopPiece&)> body, FunctionRef<void()> finish = [] {}) const;

  [[nodiscard]] ArrayPart& part() const { return part_of<ArrayPart>(arrays.front()); }

  std::vector<Handle> arrays;  ///< The first has the shape, and all are locked.
  View view;
  Selection selection;
  Schedule schedule;
  bool distributed;
};

}  // namespace lamellar::detail
