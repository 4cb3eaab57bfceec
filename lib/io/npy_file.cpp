#include "lib/io/npy_file.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <lamellar/error.hpp>
#include <lamellar/npy.hpp>

#include "lib/collectives/barrier.hpp"
#include "lib/io/long_double.hpp"
#include "lib/io/progress.hpp"
#include "lib/io/replace_file.hpp"

namespace lamellar::detail {
namespace {

namespace fs = std::filesystem;

void check_long_doubles(std::span<const std::byte> bytes, const NpyHeader& header) {
  constexpr int own = std::numeric_limits<long double>::digits;
  if (!is_long_double(header.type)) return;
  if (header.long_double_digits != 0 ? header.long_double_digits != own
                                     : is_foreign_long_double(bytes, own)) {
    throw Error(
        "its long doubles are in the format of another kind of CPU; convert them to float64 where "
        "it was written");
  }
}

void make_native(std::span<std::byte> bytes, const NpyHeader& header) {
  if (header.type.kind == 'b') {
    for (std::byte& truth : bytes) truth = static_cast<std::byte>(truth != std::byte{0});
  }
  if (!header.swapped || header.type.kind == 'V') return;
  const std::size_t number = header.type.kind == 'c' ? header.type.size / 2 : header.type.size;
  for (std::size_t at = 0; at < bytes.size(); at += number)
    std::ranges::reverse(bytes.subspan(at, number));
}

}  // namespace

void save_npy_file(TeamState& team, const fs::path& path, NpyType type,
                   const std::vector<std::uint64_t>& shape, Slice own, MoveElements get) {
  const std::string header = format_npy_header(type, shape);
  const std::uint64_t size =
      std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
  barrier(team, {.size = size, .call = Call::save_npy});
  const auto offset_of = [&](std::uint64_t index) { return header.size() + index * type.size; };
  replace_file(team, Call::save_npy, path, header, offset_of(size),
               {offset_of(own.begin), offset_of(own.end)}, [&](ByteWriter write) {
                 for_each_chunk(own, type.size, [&](View indices, std::span<std::byte> memory) {
                   get(indices, memory.data());
                   write(memory);
                 });
               });
}

NpyReader::NpyReader(TeamState& team, const fs::path& path) : team_state_(team), path_(path) {
  const FileJob job(team, Call::load_npy, path);
  job.step([&] {
    InputFile file(path);
    file_ = std::move(file.fd);
    file_size_ = file.size;
    std::string start(npy_header_limit, '\0');
    start.resize(read_up_to(file_.get(), std::as_writable_bytes(std::span(start)), 0));
    header_ = parse_npy_header(start);
  });
  const std::string own =
      fmt::format("({}) of {}{}", fmt::join(header_.shape, ", "), name_of(header_.type),
                  header_.fortran_order ? " in Fortran order" : "");
  const std::string first = Team(team).async_broadcast(own, 0).get();
  job.step([&] {
    if (own != first) {
      throw Error(
          fmt::format("it is not the same file on every PE: it holds {} or {}", first, own));
    }
  });
}

void NpyReader::require(NpyType type, std::size_t dimensions, std::string_view container) const {
  FileJob(team_state_, Call::load_npy, path_).step([&] {
    const std::vector<std::uint64_t>& shape = header_.shape;
    if (!type.accepts(header_.type)) {
      throw Error(fmt::format("its elements are {}, and the {}'s are {}", name_of(header_.type),
                              container, name_of(type)));
    }
    if (shape.size() != dimensions) {
      throw Error(fmt::format("it has {} dimension{}, and the {} has {}", shape.size(),
                              shape.size() == 1 ? "" : "s", container, dimensions));
    }
    const std::uint64_t held = (file_size_ - std::min(file_size_, header_.data_offset)) / type.size;
    if (std::accumulate(shape.begin(), shape.end(), Uint128{1}, std::multiplies()) > held) {
      throw Error(fmt::format("it is cut off: its header claims {} elements, and it holds {}",
                              fmt::join(shape, " by "), held));
    }
  });
}

void NpyReader::read(Slice own, MoveElements put) const {
  Progress progress(team_state_, "reading", fs::path(path_).native(), own.size());
  FileJob(team_state_, Call::load_npy, path_).step([&] {
    const std::size_t size = header_.type.size;
    for_each_chunk(own, size, [&](View positions, std::span<std::byte> memory) {
      read_exactly(file_.get(), memory, header_.data_offset + positions.begin * size);
      make_native(memory, header_);
      check_long_doubles(memory, header_);
      put(positions, memory.data());
      progress.advance(positions.size);
    });
  });
}

}  // namespace lamellar::detail

lamellar::NpyInfo lamellar::read_npy_info(const Team& team, const std::filesystem::path& path) {
  const detail::NpyReader file(team_state_of(team), path);
  const detail::NpyHeader& header = file.header();
  return {name_of(header.type), {header.shape.begin(), header.shape.end()}, header.fortran_order};
}
