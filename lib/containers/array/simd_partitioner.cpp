#include "lib/containers/array/simd_partitioner.hpp"

#include <bit>
#include <cstdlib>

#ifdef __x86_64__
#include <immintrin.h>
#define LAMELLAR_VECTORS [[gnu::target("avx2,popcnt")]]
#else
#define LAMELLAR_VECTORS
#endif

namespace lamellar::detail {
namespace {

constexpr std::size_t lanes = 8;

/// For each mask of lanes, the numbers of those that are set, and then zeros.
constexpr auto lanes_of_mask = [] {
  std::array<std::array<std::uint8_t, lanes>, 1U << lanes> table{};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (std::uint8_t lane = 0, count = 0; lane < lanes; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

LAMELLAR_VECTORS void locate_all(const Layout& layout, std::span<const std::uint64_t> indices,
                                 std::uint32_t first_index, std::uint32_t* __restrict owners,
                                 std::uint32_t* __restrict offsets) {
  layout.with_locator<std::uint32_t>([=](auto locator) __attribute__((always_inline)) {
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const auto location = locator(first_index + static_cast<std::uint32_t>(indices[i]));
      owners[i] = location.owner;
      offsets[i] = location.offset;
    }
  });
}

LAMELLAR_VECTORS void split_all(std::uint32_t* __restrict owners,
                                const std::uint32_t* __restrict offsets, std::size_t size,
                                std::uint32_t owner, Stripes::Finder stripe_of,
                                std::uint32_t first) {
  for (std::size_t i = 0; i < size; ++i) {
    const std::uint32_t striped = first + stripe_of(offsets[i]);
    owners[i] = owners[i] == owner ? striped : owners[i];
  }
}

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics)
template <class Offset>
LAMELLAR_VECTORS std::size_t partition_block(const std::uint32_t* owners,
                                             const std::uint32_t* offsets, std::size_t size,
                                             std::uint32_t owner, Offset* out,
                                             std::uint32_t* origins, std::uint32_t origin) {
  const __m256i wanted = _mm256_set1_epi32(static_cast<int>(owner));
  __m256i position = _mm256_set1_epi32(static_cast<int>(origin));
  std::size_t count = 0;
  for (std::size_t i = 0; i < size; i += lanes) {
    const __m256i matches =
        _mm256_cmpeq_epi32(wanted, _mm256_load_si256(reinterpret_cast<const __m256i*>(owners + i)));
    const auto mask = static_cast<unsigned>(_mm256_movemask_ps(_mm256_castsi256_ps(matches)));
    const __m256i order = _mm256_cvtepu8_epi32(_mm_loadu_si64(lanes_of_mask[mask].data()));
    const __m256i kept = _mm256_permutevar8x32_epi32(
        _mm256_load_si256(reinterpret_cast<const __m256i*>(offsets + i)), order);
    if constexpr (sizeof(Offset) == 4) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + count), kept);
    } else if constexpr (sizeof(Offset) == 8) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + count),
                          _mm256_cvtepu32_epi64(_mm256_castsi256_si128(kept)));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + count + 4),
                          _mm256_cvtepu32_epi64(_mm256_extracti128_si256(kept, 1)));
    } else {
      const __m128i halves =
          _mm_packus_epi32(_mm256_castsi256_si128(kept), _mm256_extracti128_si256(kept, 1));
      if constexpr (sizeof(Offset) == 2)
        _mm_storeu_si128(reinterpret_cast<__m128i*>(out + count), halves);
      if constexpr (sizeof(Offset) == 1)
        _mm_storeu_si64(out + count, _mm_packus_epi16(halves, halves));
    }
    if (origins != nullptr) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(origins + count),
                          _mm256_add_epi32(order, position));
      position = _mm256_add_epi32(position, _mm256_set1_epi32(lanes));
    }
    count += static_cast<std::size_t>(std::popcount(mask));
  }
  return count;
}
// NOLINTEND(portability-simd-intrinsics)
#else
std::size_t partition_block(auto... /*arguments*/) { std::abort(); }  // no layout suits
#endif

}  // namespace

bool SimdPartitioner::suits([[maybe_unused]] const Layout& layout) noexcept {
#ifdef __x86_64__
  constexpr std::size_t most_members = 8;
  return layout.members() <= most_members && layout.is_narrow() && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

void SimdPartitioner::load(const Layout& layout, std::span<const std::uint64_t> indices,
                           std::size_t first_index) noexcept {
  // The next are on their way from memory while these are sifted.
  for (std::size_t i = 0; i < capacity; i += lanes)
    __builtin_prefetch(indices.data() + capacity + i);
  locate_all(layout, indices, static_cast<std::uint32_t>(first_index), owners_.data(),
             offsets_.data());
  for (size_ = indices.size(); size_ % lanes != 0; ++size_) owners_[size_] = ~std::uint32_t{0};
}

void SimdPartitioner::split(std::uint32_t owner, Stripes::Finder stripe_of,
                            std::uint32_t first) noexcept {
  split_all(owners_.data(), offsets_.data(), size_, owner, stripe_of, first);
}

template <class Offset>
std::size_t SimdPartitioner::take(std::uint32_t owner, Offset* offsets, std::uint32_t* origins,
                                  std::uint32_t origin) const noexcept {
  return partition_block(owners_.data(), offsets_.data(), size_, owner, offsets, origins, origin);
}

template std::size_t SimdPartitioner::take(std::uint32_t, std::uint8_t*, std::uint32_t*,
                                           std::uint32_t) const noexcept;
template std::size_t SimdPartitioner::take(std::uint32_t, std::uint16_t*, std::uint32_t*,
                                           std::uint32_t) const noexcept;
template std::size_t SimdPartitioner::take(std::uint32_t, std::uint32_t*, std::uint32_t*,
                                           std::uint32_t) const noexcept;
template std::size_t SimdPartitioner::take(std::uint32_t, std::uint64_t*, std::uint32_t*,
                                           std::uint32_t) const noexcept;

bool any_reaches(std::span<const std::uint64_t> indices, std::uint64_t bound) noexcept {
  // Memory gives more to several streams than to one. Sign bits, not comparisons, so that the loop
  // is vectorised on every CPU.
  constexpr std::size_t streams = 4;
  const std::uint64_t last = bound - 1;
  const std::size_t length = indices.size() / streams;
  std::uint64_t signs = 0;
  for (std::size_t i = 0; i < length; ++i) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      const std::uint64_t index = indices[stream * length + i];
      signs |= index | (last - index);
    }
  }
  for (const std::uint64_t index : indices.subspan(streams * length))
    signs |= index | (last - index);
  return signs >> 63 != 0;
}

}  // namespace lamellar::detail
