#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include <fmt/format.h>

#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/error.hpp>

#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

constexpr std::size_t least_mapped = std::size_t{256} << 10;

/// No system has more, and rounding it up cannot overflow.
constexpr std::size_t most_mapped = std::size_t{1} << 62;

/// Whole huge pages, unless that wastes much.
std::size_t mapped_size(std::size_t size) {
  const std::size_t whole = round_up(size, huge_page_size);
  return whole - size <= std::min(size / 8, huge_page_size / 2) ? whole
                                                                : round_up(size, page_size());
}

/// For all of a mapping, as `mremap` refuses one that has been split.
void advise_huge_pages(void* mapping, std::size_t size) noexcept {
  if (size >= huge_page_size) madvise(mapping, size, MADV_HUGEPAGE);
}

/// It begins at the edge of a huge page, or a block of a few would get hardly any.
void* map_zeroed(std::size_t size) {
  const std::size_t slack = size >= huge_page_size ? huge_page_size : 0;
  void* const memory =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  if (slack == 0) return memory;
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(memory) % huge_page_size;
  std::byte* const first = static_cast<std::byte*>(memory) + before;
  if (before != 0) munmap(memory, before);
  munmap(first + size, slack - before);
  advise_huge_pages(first, size);
  return first;
}

void* allocate_zeroed(std::size_t size, std::size_t element_size) {
  if (size >= least_mapped) return map_zeroed(mapped_size(size));
  const std::size_t alignment = std::clamp(element_size & -element_size, sizeof size, page_size());
  void* const memory = std::aligned_alloc(alignment, round_up(size, alignment));
  return memory != nullptr ? std::memset(memory, 0, size) : nullptr;
}

}  // namespace

void prefer_huge_pages(const void* memory, std::size_t size) noexcept {
  if (size < 2 * huge_page_size) return;
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  const std::size_t before = round_up(address, page_size()) - address;
  madvise(static_cast<std::byte*>(const_cast<void*>(memory)) + before,
          (size - before) / page_size() * page_size(), MADV_HUGEPAGE);
}

void trim_free_memory() noexcept { malloc_trim(0); }

Pages::Pages(std::size_t count, std::size_t element_size) {
  std::size_t size = 0;
  const bool overflows = __builtin_mul_overflow(count, element_size, &size) || size > most_mapped;
  if (!overflows && size == 0) return;
  void* const memory = overflows ? nullptr : allocate_zeroed(size, element_size);
  if (memory == nullptr) {
    throw OutOfMemory(
        fmt::format("the system has no room for {} elements of {} bytes", count, element_size));
  }
  bytes_ = {static_cast<std::byte*>(memory), size};
}

Pages::~Pages() {
  if (bytes_.size() < least_mapped) {
    std::free(bytes_.data());
  } else {
    munmap(bytes_.data(), mapped_size(bytes_.size()));
  }
}

void Pages::grow(std::size_t size) {
  if (bytes_.size() < least_mapped) {
    Pages larger(size, 1);
    std::ranges::copy(bytes_, larger.bytes_.begin());
    *this = std::move(larger);
    return;
  }
  void* const memory = size > most_mapped ? MAP_FAILED
                                          : mremap(bytes_.data(), mapped_size(bytes_.size()),
                                                   mapped_size(size), MREMAP_MAYMOVE);
  if (memory == MAP_FAILED)
    throw OutOfMemory(fmt::format("the system has no room for {} bytes", size));
  bytes_ = {static_cast<std::byte*>(memory), size};
  advise_huge_pages(memory, mapped_size(size));
}

void Pages::discard(std::size_t size) noexcept {
  // Up to the edge of a huge page, so that none is split.
  const std::size_t over =
      (reinterpret_cast<std::uintptr_t>(bytes_.data()) + size) % huge_page_size;
  if (bytes_.size() < least_mapped || size <= discarded_ + over) return;
  madvise(bytes_.data() + discarded_, size - over - discarded_, MADV_DONTNEED);
  discarded_ = size - over;
}

}  // namespace lamellar::detail
