// Highway includes this file again for each instruction set. It has three parts: what the sets
// share, the kernels that are compiled for each, and the class.
#ifndef LAMELLAR_SIMD_PARTITIONER_SHARED
#define LAMELLAR_SIMD_PARTITIONER_SHARED

#include "lib/containers/array/simd_partitioner.hpp"

#include <optional>
#include <tuple>
#include <utility>

#include "lib/containers/array/cpu_features.hpp"

// Highway needs one of the last two, but they get no kernels.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
// Its assertions would need its library, which is not linked.
#define HWY_IS_DEBUG_BUILD 0
#define HWY_TARGET_INCLUDE "lib/containers/array/simd_partitioner.cpp"

namespace lamellar::detail {
namespace {

/// It also prefetches half as many indices as it sifts, from `ahead` on.
template <class Offset>
using Take = std::size_t(const std::uint32_t* owners, const std::uint32_t* offsets,
                         std::size_t size, std::uint32_t owner, Offset* out, std::uint32_t* origins,
                         std::uint32_t origin, const std::uint64_t* ahead) noexcept;

/// What is compiled for one instruction set.
struct Kernels {
  std::size_t lanes;
  /// Gives the number of indices, padded to whole vectors with entries that no member owns.
  std::size_t (*load)(const Layout& layout, std::span<const std::uint64_t> indices,
                      std::uint32_t first_index, std::uint32_t* owners,
                      std::uint32_t* offsets) noexcept;
  void (*split)(std::uint32_t* owners, const std::uint32_t* offsets, std::size_t size,
                std::uint32_t owner, StripedLock::Finder find, std::uint32_t first) noexcept;
  std::tuple<Take<std::uint8_t>*, Take<std::uint16_t>*, Take<std::uint32_t>*, Take<std::uint64_t>*>
      take;
};

/// The compiler vectorises this for the kernel that it is inlined into. It cannot be written there,
/// as its lambda would then need instructions that `with_locator` is not compiled for.
[[gnu::always_inline]] inline void locate_all(const Layout& layout,
                                              std::span<const std::uint64_t> indices,
                                              std::uint32_t first_index,
                                              std::uint32_t* __restrict owners,
                                              std::uint32_t* __restrict offsets) {
  layout.with_locator<std::uint32_t>([=](auto locator) __attribute__((always_inline)) {
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const auto location = locator(first_index + static_cast<std::uint32_t>(indices[i]));
      owners[i] = location.owner;
      offsets[i] = location.offset;
    }
  });
}

/// For each mask of lanes, the numbers of those that are set, and then zeros.
template <std::size_t Lanes>
constexpr auto lanes_of_mask = [] {
  std::array<std::array<std::uint8_t, Lanes>, 1U << Lanes> table{};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (std::uint8_t lane = 0, count = 0; lane < std::uint8_t{Lanes}; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

}  // namespace
}  // namespace lamellar::detail

#endif  // LAMELLAR_SIMD_PARTITIONER_SHARED

#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
HWY_BEFORE_NAMESPACE();
namespace lamellar::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::ScalableTag<std::uint32_t>;
using Vector = hn::Vec<Words>;
constexpr Words words;
constexpr std::size_t lanes = HWY_LANES(std::uint32_t);
static_assert(SimdPartitioner::capacity % lanes == 0);

/// The low halves of one number for each lane.
HWY_INLINE Vector load_narrowed(const std::uint64_t* from) {
  const hn::Repartition<std::uint64_t, Words> wide;
  return hn::ConcatEven(words, hn::BitCast(words, hn::LoadU(wide, from + lanes / 2)),
                        hn::BitCast(words, hn::LoadU(wide, from)));
}

/// All lanes of `b` must be equal.
HWY_INLINE Vector multiply_high(Vector a, Vector b) {
  const hn::Repartition<std::uint64_t, Words> wide;
  const Vector odd = hn::BitCast(words, hn::ShiftRight<32>(hn::BitCast(wide, a)));
  return hn::OddEven(hn::BitCast(words, hn::MulEven(odd, b)),
                     hn::BitCast(words, hn::ShiftRight<32>(hn::MulEven(a, b))));
}

/// Locates whole vectors of indices, and gives how many that were. The compiler's own code for a
/// division spends most of its time on shuffles.
std::size_t divide_all(const Layout::Division& division, std::span<const std::uint64_t> indices,
                       std::uint32_t first_index, std::uint32_t* owners, std::uint32_t* offsets) {
  const Vector divisor = hn::Set(words, static_cast<std::uint32_t>(division.divisor));
  const Vector multiplier = hn::Set(words, division.by.narrow_multiplier());
  const auto shift = static_cast<int>(division.by.shift());
  std::uint32_t* const quotients = division.is_quotient_owner ? owners : offsets;
  std::uint32_t* const remainders = division.is_quotient_owner ? offsets : owners;
  const std::size_t count = indices.size() / lanes * lanes;
  for (std::size_t i = 0; i < count; i += lanes) {
    const Vector index = hn::Add(load_narrowed(&indices[i]), hn::Set(words, first_index));
    const Vector quotient =
        hn::ShiftRightSame(multiply_high(hn::Add(index, index), multiplier), shift);
    hn::Store(quotient, words, quotients + i);
    hn::Store(hn::Sub(index, hn::Mul(quotient, divisor)), words, remainders + i);
  }
  return count;
}

std::size_t load(const Layout& layout, std::span<const std::uint64_t> indices,
                 std::uint32_t first_index, std::uint32_t* __restrict owners,
                 std::uint32_t* __restrict offsets) noexcept {
  const std::optional<Layout::Division> division = layout.as_division();
  const std::size_t done =
      division ? divide_all(*division, indices, first_index, owners, offsets) : 0;
  locate_all(layout, indices.subspan(done), first_index, owners + done, offsets + done);
  std::size_t size = indices.size();
  for (; size % lanes != 0; ++size) owners[size] = ~std::uint32_t{0};
  return size;
}

void split(std::uint32_t* __restrict owners, const std::uint32_t* __restrict offsets,
           std::size_t size, std::uint32_t owner, StripedLock::Finder find,
           std::uint32_t first) noexcept {
  const auto mask = static_cast<std::uint32_t>(find.mask);
  for (std::size_t i = 0; i < size; ++i) {
    const std::uint32_t striped = first + (offsets[i] >> find.shift & mask);
    owners[i] = owners[i] == owner ? striped : owners[i];
  }
}

/// The numbers of the lanes that are set, and then any. Only AVX-512 has an instruction for it.
/// Elsewhere `Compress` has a table too, but does not give out the numbers.
HWY_INLINE Vector lanes_in(hn::Mask<Words> mask) {
#if HWY_TARGET == HWY_AVX3
  return hn::Compress(hn::Iota(words, 0), mask);
#else
  std::array<std::uint8_t, 8> bits{};
  hn::StoreMaskBits(words, mask, bits.data());
  const hn::Rebind<std::uint8_t, Words> bytes;
  return hn::PromoteTo(words, hn::LoadU(bytes, lanes_of_mask<lanes>[bits[0]].data()));
#endif
}

/// Writes every lane, each as an `Offset`, which it must fit if it is to be used.
template <class Offset>
HWY_INLINE void store_as(Vector offsets, Offset* out) {
  if constexpr (sizeof(Offset) == 8) {
    const hn::Repartition<Offset, Words> wide;
    const hn::Half<Words> half;
    hn::StoreU(hn::PromoteTo(wide, hn::LowerHalf(half, offsets)), wide, out);
    hn::StoreU(hn::PromoteTo(wide, hn::UpperHalf(half, offsets)), wide, out + lanes / 2);
  } else if constexpr (sizeof(Offset) == 4) {
    hn::StoreU(offsets, words, out);
  } else {
    const hn::Rebind<Offset, Words> narrow;
    const auto as_signed = hn::BitCast(hn::RebindToSigned<Words>(), offsets);
    if constexpr (sizeof(Offset) == 2) {
      hn::StoreU(hn::DemoteTo(narrow, as_signed), narrow, out);
    } else {
      // Two steps take fewer instructions than Highway's one.
      const hn::Rebind<std::int16_t, Words> halves;
      hn::StoreU(hn::DemoteTo(narrow, hn::DemoteTo(halves, as_signed)), narrow, out);
    }
  }
}

template <class Offset>
std::size_t take(const std::uint32_t* owners, const std::uint32_t* offsets, std::size_t size,
                 std::uint32_t owner, Offset* out, std::uint32_t* origins, std::uint32_t origin,
                 const std::uint64_t* ahead) noexcept {
  const Vector wanted = hn::Set(words, owner);
  Vector position = hn::Set(words, origin);
  std::size_t count = 0;
  // The body is so short that counting the rounds is a good part of it.
#pragma GCC unroll 4
  for (std::size_t i = 0; i < size; i += lanes) {
    __builtin_prefetch(ahead + i / 2);
    const auto matches = hn::Eq(wanted, hn::Load(words, owners + i));
    const std::size_t found = hn::CountTrue(words, matches);
    const Vector order = lanes_in(matches);
    store_as(hn::TableLookupLanes(hn::Load(words, offsets + i), hn::IndicesFromVec(words, order)),
             out + count);
#if HWY_TARGET == HWY_AVX3
    // Compressing waits for its destination's old value. This keeps the offsets out of that
    // register, where they would chain each round to the end of the one before.
    asm volatile("" : : "v"(order.raw));
#endif
    if (origins != nullptr) {
      hn::StoreU(hn::Add(order, position), words, origins + count);
      position = hn::Add(position, hn::Set(words, lanes));
    }
    count += found;
  }
  return count;
}

constexpr Kernels kernels{
    lanes,
    load,
    split,
    {take<std::uint8_t>, take<std::uint16_t>, take<std::uint32_t>, take<std::uint64_t>}};

}  // namespace
}  // namespace lamellar::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace lamellar::detail {
namespace {

/// Null where the CPU has none of the instruction sets. Highway's own dispatch needs its library,
/// which spends milliseconds on calibrating a timer in every process that loads it.
const Kernels* best_kernels() noexcept {
#if HWY_TARGETS & HWY_AVX3
  if (has_fast_avx512()) return &N_AVX3::kernels;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
      __builtin_cpu_supports("bmi2"))
    return &N_AVX2::kernels;
#endif
#if HWY_ARCH_ARM_A64 && (HWY_TARGETS & HWY_NEON)
  return &N_NEON::kernels;
#else
  return nullptr;
#endif
}

const Kernels* chosen_kernels() noexcept {
  static const Kernels* const kernels = best_kernels();
  return kernels;
}

}  // namespace

bool SimdPartitioner::suits(const Layout& layout) noexcept {
  return layout.is_narrow() && chosen_kernels() != nullptr;
}

std::size_t SimdPartitioner::most_passes() noexcept { return chosen_kernels()->lanes / 2; }

void SimdPartitioner::load(const Layout& layout, std::span<const std::uint64_t> indices,
                           std::size_t first_index) noexcept {
  // The next are on their way from memory while these are sifted. Two passes of `take` ask for
  // them a line at a time, which stalls less than all at once.
  next_ = indices.data() + capacity;
  if (std::exchange(passes_, 0) < 2) {
    constexpr std::size_t indices_per_line = 8;
    for (std::size_t i = 0; i < capacity; i += indices_per_line) __builtin_prefetch(next_ + i);
  }
  size_ = chosen_kernels()->load(layout, indices, static_cast<std::uint32_t>(first_index),
                                 owners_.data(), offsets_.data());
}

void SimdPartitioner::split(std::uint32_t owner, StripedLock::Finder find,
                            std::uint32_t first) noexcept {
  chosen_kernels()->split(owners_.data(), offsets_.data(), size_, owner, find, first);
}

template <class Offset>
std::size_t SimdPartitioner::take(std::uint32_t owner, Offset* offsets, std::uint32_t* origins,
                                  std::uint32_t origin) noexcept {
  const std::uint64_t* const ahead = next_ + passes_++ % 2 * (capacity / 2);
  return std::get<Take<Offset>*>(chosen_kernels()->take)(owners_.data(), offsets_.data(), size_,
                                                         owner, offsets, origins, origin, ahead);
}

template std::size_t SimdPartitioner::take(std::uint32_t, std::uint8_t*, std::uint32_t*,
                                           std::uint32_t) noexcept;
template std::size_t SimdPartitioner::take(std::uint32_t, std::uint16_t*, std::uint32_t*,
                                           std::uint32_t) noexcept;
template std::size_t SimdPartitioner::take(std::uint32_t, std::uint32_t*, std::uint32_t*,
                                           std::uint32_t) noexcept;
template std::size_t SimdPartitioner::take(std::uint32_t, std::uint64_t*, std::uint32_t*,
                                           std::uint32_t) noexcept;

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
#endif  // HWY_ONCE
