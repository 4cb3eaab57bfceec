#include "lib/memory/heap.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/memory/numa.hpp"
#include "lib/support/cpu_mask.hpp"

namespace lamellar::detail {
namespace {

constexpr std::size_t block_alignment = 64;

/// Reading the limits costs about as much as touching a megabyte, so it is done this seldom.
constexpr std::size_t check_interval = std::size_t{16} << 20;

/// Zeroes a file's mapped bytes at that offset, and returns their whole pages to the system. That
/// is first done by address, so that a network library's cache of registrations hears of it. But an
/// emulator may take that for mere advice.
void clear(std::span<std::byte> bytes, int file, std::uint64_t offset) noexcept {
  const std::size_t head = std::min(round_up(offset, page_size()) - offset, bytes.size());
  const std::size_t pages = (bytes.size() - head) / page_size() * page_size();
  const bool removed = pages != 0 && madvise(&bytes[head], pages, MADV_REMOVE) == 0 &&
                       fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                 static_cast<off_t>(offset + head), static_cast<off_t>(pages)) == 0;
  std::ranges::fill(bytes.first(head), std::byte{0});
  std::ranges::fill(bytes.subspan(head + (removed ? pages : 0)), std::byte{0});
}

}  // namespace

HeapBlock::~HeapBlock() {
  if (heap_) heap_->free(*this);
}

Heap::Heap(std::size_t pool_size, Growth growth, HostUsage host)
    : pool_size_(round_up(pool_size, page_size())),
      growth_(growth),
      numa_node_(numa_node_of(allowed_cpus())),
      file_(make_memory_file("lamellar-heap")),
      host_(std::move(host)) {
  host_.set_heap(fd());
  add_pool(pool_size_);
}

HeapBlock Heap::allocate(std::size_t size) {
  const ScopedLock lock(mutex_);
  // However this ends, the host's other PEs are told what is now in use.
  const auto publish = [](Heap* heap) {
    heap->mutex_.assert_held();
    heap->host_.set_used(heap->usage_.used);
  };
  const std::unique_ptr<Heap, decltype(publish)> at_end(this);
  check_backing(size);
  size = round_up(std::max<std::size_t>(size, 1), block_alignment);

  auto gap = gaps_by_size_.lower_bound({size, 0});
  if (gap == gaps_by_size_.end()) {
    if (growth_ == Growth::fixed) {
      throw OutOfMemory(
          fmt::format("cannot allocate {} bytes: the heap holds {} and {} are in use; raise "
                      "LAMELLAR_HEAP_SIZE or set LAMELLAR_HEAP_MODE=dynamic",
                      size, usage_.capacity, usage_.used));
    }
    // Growing by at least half keeps the number of pools logarithmic.
    add_pool(round_up(std::max({size, pool_size_, usage_.capacity / 2}), page_size()));
    gap = gaps_by_size_.lower_bound({size, 0});
  }
  const auto [gap_size, offset] = *gap;
  remove_gap(offset, gap_size);
  if (gap_size > size) add_gap(offset + size, gap_size - size);
  usage_.used += size;
  usage_.peak = std::max(usage_.peak, usage_.used);

  const auto& [pool_offset, pool] = *std::prev(pools_.upper_bound(offset));
  HeapBlock block;
  block.heap_ = shared_from_this();
  block.data_ = pool.data() + (offset - pool_offset);
  block.size_ = size;
  block.place_ = {pool_offset, pool.size(), offset - pool_offset};
  return block;
}

// A memory file never refuses an allocation; the process would be killed on touching it.
void Heap::check_backing(std::size_t size) {
  unchecked_bytes_ += std::min(size, check_interval);
  if (unchecked_bytes_ < check_interval) return;
  unchecked_bytes_ = 0;
  // No host has more, and the sum over its PEs must not overflow.
  const std::uint64_t asked = std::min(size, std::size_t{1} << 50);
  host_.set_used(usage_.used, asked);
  // A message's buffer must not fail for another PE's large request that is about to be refused.
  const std::int64_t left =
      host_.room_left(size < check_interval ? HostUsage::Requests::own : HostUsage::Requests::all);
  if (left < 0) {
    throw OutOfMemory(fmt::format(
        "cannot allocate {} bytes: the host and the job's memory limit leave {}, after what the "
        "host's PEs have allocated; use more hosts or ask for more memory (Slurm's --mem)",
        size, asked - std::min(asked, static_cast<std::uint64_t>(-left))));
  }
}

void Heap::add_pool(std::size_t size) {
  const std::uint64_t offset = usage_.capacity;
  grow_memory_file(fd(), offset + size);
  const Mapping& pool = pools_.emplace(offset, Mapping(fd(), offset, size)).first->second;
  if (numa_node_) prefer_numa_node({pool.data(), size}, *numa_node_);
  add_gap(offset, size);
  usage_.capacity += size;
  ++usage_.pools;
}

void Heap::free(const HeapBlock& block) noexcept {
  const HeapPlace& place = block.place();
  std::uint64_t offset = place.pool_offset + place.offset_in_pool;
  std::uint64_t size = block.size();
  clear({block.data(), size}, fd(), offset);

  const ScopedLock lock(mutex_);
  LAMELLAR_ASSERT(size <= usage_.used && !gaps_.contains(offset));
  usage_.used -= size;
  host_.set_used(usage_.used);
  // Pools are mapped apart, so gaps never join across their edges.
  const auto after = gaps_.find(offset + size);
  if (after != gaps_.end() && after->first != place.pool_offset + place.pool_size) {
    size += after->second;
    remove_gap(after->first, after->second);
  }
  const auto later = gaps_.lower_bound(offset);
  if (later != gaps_.begin() && offset != place.pool_offset) {
    const auto [before, before_size] = *std::prev(later);
    if (before + before_size == offset) {
      remove_gap(before, before_size);
      offset = before;
      size += before_size;
    }
  }
  add_gap(offset, size);
}

void Heap::add_gap(std::uint64_t offset, std::uint64_t size) {
  gaps_.emplace(offset, size);
  gaps_by_size_.emplace(size, offset);
}

void Heap::remove_gap(std::uint64_t offset, std::uint64_t size) {
  gaps_.erase(offset);
  gaps_by_size_.erase({size, offset});
}

Heap::Usage Heap::usage() const {
  const ScopedLock lock(mutex_);
  return usage_;
}

std::byte* Heap::address(const HeapPlace& place) const {
  const ScopedLock lock(mutex_);
  return pools_.at(place.pool_offset).data() + place.offset_in_pool;
}

}  // namespace lamellar::detail
