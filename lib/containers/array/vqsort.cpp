#include "lib/containers/array/vqsort.hpp"

#include <hwy/contrib/sort/vqsort.h>

#include <cstdint>
#include <type_traits>

#include <lamellar/detail/support/export.hpp>

namespace lamellar::detail {
namespace {

template <class Signed>
void sort_as(std::span<std::byte> integers, bool is_signed) {
  static thread_local const hwy::Sorter sorter;
  const std::size_t count = integers.size() / sizeof(Signed);
  if (is_signed)
    return sorter(reinterpret_cast<Signed*>(integers.data()), count, hwy::SortAscending());
  sorter(reinterpret_cast<std::make_unsigned_t<Signed>*>(integers.data()), count,
         hwy::SortAscending());
}

void sort_integers(std::span<std::byte> integers, std::size_t size, bool is_signed) {
  if (size == sizeof(std::int16_t)) return sort_as<std::int16_t>(integers, is_signed);
  if (size == sizeof(std::int32_t)) return sort_as<std::int32_t>(integers, is_signed);
  sort_as<std::int64_t>(integers, is_signed);
}

}  // namespace

extern "C" LAMELLAR_EXPORT const SortPlugin lamellar_sort_plugin{LAMELLAR_VERSION, sort_integers};

}  // namespace lamellar::detail
