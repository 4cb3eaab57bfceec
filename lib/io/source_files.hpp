#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/files.hpp>

namespace lamellar::detail {

struct SourceFile {
  enum class Kind : std::uint8_t {
    plain,       ///< Any member can read any of its bytes.
    compressed,  ///< Any member can read it, from its start.
    pipe,        ///< Or another file of no known size. Only the first member reads it, and once.
  };

  std::filesystem::path path;
  Kind kind = Kind::plain;
  std::uint64_t size = 0;
};

/// Collective. If `step` throws on any member, this throws an Error of the same text on all.
void on_every_member(TeamState& team, Call call, FunctionRef<void()> step);

/// Collective. Every member gets the same kinds and sizes, under its own paths.
std::vector<SourceFile> list_files(TeamState& team, Call call, const FileSource& source);

}  // namespace lamellar::detail
