#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <lamellar/detail/support/locks.hpp>

#include "lib/memory/host_usage.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {

class Heap;

/// Where a block lies in its heap's file. A process that holds the file needs no more to map it.
struct HeapPlace {
  std::uint64_t pool_offset = 0;
  std::uint64_t pool_size = 0;
  std::uint64_t offset_in_pool = 0;
};

/// Owns zeroed memory from a Heap, aligned to a cache line, and keeps that heap alive.
class HeapBlock {
 public:
  HeapBlock() = default;
  HeapBlock(HeapBlock&& other) noexcept = default;
  HeapBlock& operator=(HeapBlock&& other) = delete;
  ~HeapBlock();

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] const HeapPlace& place() const noexcept { return place_; }

 private:
  friend class Heap;

  std::shared_ptr<Heap> heap_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  HeapPlace place_;
};

/// One PE's remotely accessible memory: pools in a memory file, with a best-fit allocator whose
/// books are private to the process. Thread-safe; create it with make_shared.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  enum class Growth : std::uint8_t { fixed, dynamic };

  struct Usage {
    std::size_t used = 0;
    std::size_t peak = 0;
    std::size_t capacity = 0;
    std::size_t pools = 0;
  };

  /// Its pages go to the NUMA node of the calling thread's CPUs, if they are all on one.
  Heap(std::size_t pool_size, Growth growth, HostUsage host = {});

  /// Throws OutOfMemory, naming the size and the setting to change.
  HeapBlock allocate(std::size_t size);

  [[nodiscard]] Usage usage() const;
  [[nodiscard]] Growth growth() const noexcept { return growth_; }
  [[nodiscard]] int fd() const noexcept { return file_.get(); }

  /// This process's address of a block.
  [[nodiscard]] std::byte* address(const HeapPlace& place) const;

 private:
  friend class HeapBlock;

  void check_backing(std::size_t size) LAMELLAR_REQUIRES(mutex_);
  void add_pool(std::size_t size) LAMELLAR_REQUIRES(mutex_);
  void free(const HeapBlock& block) noexcept;
  void add_gap(std::uint64_t offset, std::uint64_t size) LAMELLAR_REQUIRES(mutex_);
  void remove_gap(std::uint64_t offset, std::uint64_t size) LAMELLAR_REQUIRES(mutex_);

  const std::size_t pool_size_;
  const Growth growth_;
  const std::optional<unsigned> numa_node_;
  UniqueFd file_;

  mutable ThreadMutex mutex_;
  HostUsage host_ LAMELLAR_GUARDED_BY(mutex_);
  std::map<std::uint64_t, Mapping> pools_ LAMELLAR_GUARDED_BY(mutex_);  // by offset in the file
  std::map<std::uint64_t, std::uint64_t> gaps_
      LAMELLAR_GUARDED_BY(mutex_);  // offset in the file, size
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_ LAMELLAR_GUARDED_BY(mutex_);
  std::size_t unchecked_bytes_ LAMELLAR_GUARDED_BY(mutex_) = 0;
  Usage usage_ LAMELLAR_GUARDED_BY(mutex_);
};

}  // namespace lamellar::detail
