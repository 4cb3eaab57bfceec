#include "lib/checkpoint/remote_file.hpp"

#include <algorithm>
#include <deque>
#include <vector>

#include <lamellar/team.hpp>

#include "lib/io/shared_file.hpp"

namespace lamellar::detail {
namespace {

struct ReadPiece : RuntimeHandler {
  std::vector<std::byte> operator()(int fd, Slice piece) const {
    std::vector<std::byte> bytes(piece.size());
    read_exactly(fd, bytes, piece.begin);
    return bytes;
  }
};

}  // namespace

void RemoteFile::for_each_piece(
    TeamState& world, Slice run,
    FunctionRef<void(std::span<const std::byte>, std::uint64_t)> take) const {
  constexpr std::uint64_t piece_size = std::uint64_t{256} << 10;
  constexpr std::size_t most_in_flight = 8;
  std::deque<Future<std::vector<std::byte>>> pieces;
  try {
    for (std::uint64_t asked = run.begin; run.begin < run.end; run.begin += piece_size) {
      for (; asked < run.end && pieces.size() < most_in_flight; asked += piece_size) {
        const Slice piece{asked, std::min(asked + piece_size, run.end)};
        pieces.push_back(Team(world).exec_am_pe(pe, ReadPiece{}, fd, piece));
      }
      Future<std::vector<std::byte>> next = std::move(pieces.front());
      pieces.pop_front();
      take(next.get(), run.begin);
    }
  } catch (...) {
    // The holder may close the file once it hears of the failure.
    for (const auto& piece : pieces) piece.wait();
    throw;
  }
}

void RemoteFile::read(TeamState& world, std::uint64_t offset, std::span<std::byte> bytes) const {
  if (pe == world.my_rank) return read_exactly(fd, bytes, offset);
  for_each_piece(world, {offset, offset + bytes.size()},
                 [&](std::span<const std::byte> piece, std::uint64_t at) {
                   std::ranges::copy(piece, &bytes[at - offset]);
                 });
}

}  // namespace lamellar::detail
