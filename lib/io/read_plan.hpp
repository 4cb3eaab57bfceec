#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "lib/io/source_files.hpp"

namespace lamellar::detail {

/// What one member reads of a source. Every member works out its own.
struct ReadPlan {
  struct Piece {
    std::size_t file;
    Slice bytes;
  };

  /// Of the plain files. Joined end to end, they are cut into equal shares in rank order.
  std::vector<Piece> pieces;
  /// The other files that it reads, whole. The largest go first to the members that have least.
  std::vector<std::size_t> streams;
  /// The members to which it deals the records of those, as they have few or none of their own.
  std::vector<Pe> helpers;
  /// Whether it is such a helper.
  bool helps = false;
};

ReadPlan plan_read(std::span<const SourceFile> files, std::size_t members, Pe rank);

}  // namespace lamellar::detail
