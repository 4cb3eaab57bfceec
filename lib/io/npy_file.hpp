#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>

#include "lib/io/npy_header.hpp"
#include "lib/support/posix.hpp"

// The members of a team read or write a .npy file together, each one run of its elements. All of
// this is collective, and throws the same Error on every member, naming the file and the cause.
namespace lamellar::detail {

/// Moves some of a member's run, by their positions in the file, to or from memory, and waits.
using MoveElements = FunctionRef<void(View, std::byte*)>;

void save_npy_file(TeamState& team, const std::filesystem::path& path, NpyType type,
                   const std::vector<std::uint64_t>& shape, Slice own, MoveElements get);

class NpyReader {
 public:
  NpyReader(TeamState& team, const std::filesystem::path& path);

  [[nodiscard]] const NpyHeader& header() const noexcept { return header_; }

  /// Checks that the file is whole, and holds what a container of that name needs.
  void require(NpyType type, std::size_t dimensions, std::string_view container) const;

  void read(Slice own, MoveElements put) const;

 private:
  TeamState& team_state_;
  const std::filesystem::path& path_;
  UniqueFd file_;
  std::uint64_t file_size_ = 0;
  NpyHeader header_;
};

}  // namespace lamellar::detail
