// Makes a matrix of the bands that its members already have.
#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/containers/matrix_part.hpp>
#include <lamellar/error.hpp>
#include <lamellar/team.hpp>

#include "lib/collectives/barrier.hpp"

namespace lamellar::detail {
namespace {

/// What one member gave. A band is `lines` rows, or columns, of that `length`.
struct GivenBand {
  [[nodiscard]] Uint128 area() const { return Uint128{lines} * length; }

  std::size_t lines;
  std::size_t length;
  std::size_t values;
};

/// Whether all gave the shape of the whole, with whole lines that add up to it.
bool name_the_whole(const std::vector<GivenBand>& bands) {
  const GivenBand& first = bands.front();
  Uint128 total = 0;
  for (const GivenBand& band : bands) {
    if (band.lines != first.lines || band.length != first.length || band.area() == 0 ||
        band.values % band.length != 0)
      return false;
    total += band.values;
  }
  return total == first.area();
}

MatrixShape join_bands(std::vector<GivenBand> bands, MatrixShape shape) {
  const bool by_rows = shape.partition == Partition::rows;
  if (name_the_whole(bands)) {
    for (GivenBand& band : bands) band.lines = band.values / band.length;
  }
  const auto model = std::ranges::max_element(bands, {}, [](const GivenBand& band) {
    return std::pair(band.lines != 0, band.lines != 0 ? 0 : band.length);
  });
  shape.starts = {0};
  for (Pe rank = 0; rank < bands.size(); ++rank) {
    const GivenBand& band = bands[rank];
    if (band.area() != band.values) {
      throw Error(fmt::format("PE {} gave {} values for a band of {} by {}", rank, band.values,
                              by_rows ? band.lines : band.length,
                              by_rows ? band.length : band.lines));
    }
    if (band.lines != 0 && band.length != model->length) {
      throw Error(fmt::format("PE {} gave a band with {} {}, but PE {} one with {}",
                              model - bands.begin(), model->length, by_rows ? "columns" : "rows",
                              rank, band.length));
    }
    shape.starts.push_back(shape.starts.back() + band.lines);
  }
  shape.rows = by_rows ? shape.starts.back() : model->length;
  shape.cols = by_rows ? model->length : shape.starts.back();
  return shape;
}

}  // namespace

Handle create_matrix_from(TeamState& team, const MatrixShape& given,
                          std::span<const std::byte> own) {
  const bool by_rows = given.partition == Partition::rows;
  barrier(team, {.type = static_cast<std::uint16_t>(given.partition), .call = Call::make_matrix});
  const GivenBand band{by_rows ? given.rows : given.cols, by_rows ? given.cols : given.rows,
                       own.size() / given.element_size};
  Handle handle = create_matrix(team, join_bands(Team(team).async_all_gather(band).get(), given));
  std::ranges::copy(own, part_of<MatrixPart>(handle).data);
  barrier(team, {.call = Call::make_matrix});
  return handle;
}

}  // namespace lamellar::detail
