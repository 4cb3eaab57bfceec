#include "lib/link/pending_ops.hpp"

#include <atomic>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include <lamellar/detail/support/locks.hpp>
#include <lamellar/error.hpp>

namespace lamellar::detail {

namespace {

using TableSlot = PendingOp::Slot;
using FreeSlots = PendingOp::FreeSlots;

class SharedSlots {
 public:
  /// Never destroyed, as threads and static objects outlive the other statics.
  static SharedSlots& get() {
    static auto* const shared = new SharedSlots;
    return *shared;
  }

  FreeSlots take() {
    const ScopedLock lock(lock_);
    if (lists_.empty()) add_chunk();
    const FreeSlots list = lists_.back();
    lists_.pop_back();
    return list;
  }

  void give(FreeSlots list) {
    const ScopedLock lock(lock_);
    if (list.first != nullptr) lists_.push_back(list);
  }

 private:
  void add_chunk() LAMELLAR_REQUIRES(lock_) {
    if (chunk_count_ == slot_chunks.size())
      throw OutOfMemory("over 2^30 operations are waiting for answers");
    constexpr std::size_t slots_per_list = PendingOp::slots_per_list;
    auto* const slots = new TableSlot[slots_per_chunk];
    for (std::size_t i = 0; i < slots_per_chunk; ++i) {
      slots[i].token = PendingOp::one_generation | (chunk_count_ * slots_per_chunk + i)
                                                       << token_flag_bits;
      if (i % slots_per_list == 0) lists_.push_back({&slots[i], slots_per_list});
      if ((i + 1) % slots_per_list != 0) slots[i].next_free = &slots[i + 1];
    }
    slot_chunks.at(chunk_count_++).store(slots, std::memory_order_release);
  }

  SpinLock lock_;
  std::vector<FreeSlots> lists_ LAMELLAR_GUARDED_BY(lock_);
  std::size_t chunk_count_ LAMELLAR_GUARDED_BY(lock_) = 0;
};

/// Sees to it that the calling thread's free slots go back when it ends.
void return_at_exit(FreeSlots& own) {
  struct AtExit {
    ~AtExit() { SharedSlots::get().give(std::exchange(slots, {})); }
    FreeSlots& slots;
  };
  static thread_local const AtExit at_exit{own};
}

}  // namespace

constinit SlotChunks slot_chunks{};
constinit thread_local FreeSlots PendingOp::own_slots_;

TableSlot* PendingOp::refill_own_slots() {
  return_at_exit(own_slots_);
  own_slots_ = SharedSlots::get().take();
  return own_slots_.first;
}

void PendingOp::trim_own_slots() noexcept {
  return_at_exit(own_slots_);
  if (own_slots_.count != 0) SharedSlots::get().give(std::exchange(own_slots_, {}));
}

void throw_unknown_token(OpToken token) {
  throw Error(fmt::format("an answer came for operation {:#x}, which is not pending on this PE",
                          static_cast<std::uint64_t>(token)));
}

void give_to_table(std::unique_ptr<PendingOp> op) noexcept {
  slot_of(op.release()->token())->is_owned = true;
}

std::array<std::size_t, 6> count_pending_ops() {
  std::array<std::size_t, 6> counts{};
  for (const std::atomic<TableSlot*>& chunk : slot_chunks) {
    const TableSlot* const slots = chunk.load(std::memory_order_acquire);
    if (slots == nullptr) break;
    for (std::size_t i = 0; i < slots_per_chunk; ++i)
      ++counts.at(static_cast<std::size_t>(slots[i].kind.load(std::memory_order_relaxed)));
  }
  return counts;
}

}  // namespace lamellar::detail
