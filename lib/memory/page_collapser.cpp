#include <linux/mman.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include <lamellar/detail/memory/page_collapser.hpp>

#include "lib/support/posix.hpp"

// Linux has it from 6.1, and older kernels refuse it.
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

namespace lamellar::detail {
namespace {

bool is_mostly_resident(std::byte* page) noexcept {
  std::array<unsigned char, huge_page_size / 4096> states{};
  if (mincore(page, huge_page_size, states.data()) != 0) return false;
  const auto resident =
      std::ranges::count_if(states, [](unsigned state) { return state % 2 != 0; });
  return static_cast<std::size_t>(resident) * page_size() >= huge_page_size / 4 * 3;
}

}  // namespace

void PageCollapser::watch(std::span<std::byte> memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  const std::size_t before = std::min(round_up(address, huge_page_size) - address, memory.size());
  first_ = memory.data() + before;
  is_tried_ = std::vector<std::atomic<bool>>((memory.size() - before) / huge_page_size);
  untried_ = is_tried_.size();
}

void PageCollapser::advance(std::size_t count) noexcept {
  // Small counts are sampled, or each single access would write a line that all threads share. The
  // golden ratio's step gives arrays that are used in turn their fair shares.
  constexpr std::size_t least_counted = 256;
  static thread_local std::uint32_t phase = 0;
  phase += 0x9e3779b9;
  if (phase >> 24 >= count) return;
  count = std::max(count, least_counted);
  const std::uint64_t before = accesses_.fetch_add(count, std::memory_order_relaxed);
  if (before % accesses_per_page + count < accesses_per_page) return;
  const std::size_t turn = before / accesses_per_page % is_tried_.size();
  std::byte* const page = first_ + turn * huge_page_size;
  if (is_tried_[turn] || !is_mostly_resident(page) || is_tried_[turn].exchange(true)) return;
  untried_.fetch_sub(1, std::memory_order_relaxed);
  // The pages stay as they are if a network card has pinned them, or no huge one is free.
  madvise(page, huge_page_size, MADV_COLLAPSE);
}

}  // namespace lamellar::detail
