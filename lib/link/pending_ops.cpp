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

// A token is, from the top, a generation of 32 bits, a slot's number of 30 and two zeros.
constexpr std::uint64_t one_generation = std::uint64_t{1} << 32;
constexpr unsigned flag_bits = 2;
constexpr std::size_t slots_per_chunk = 4096;
constexpr std::size_t most_chunks = (one_generation >> flag_bits) / slots_per_chunk;

/// Slots move between a thread and the table in lists of this length, so that it rarely locks.
constexpr std::size_t slots_per_list = 256;

/// Chunks are never freed, so that a look-up needs no lock.
/// The release of a chunk's address publishes its slots to those who acquire it.
constinit std::array<std::atomic<TableSlot*>, most_chunks> chunks{};

struct FreeSlots {
  TableSlot* first = nullptr;
  std::size_t count = 0;
};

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
    if (chunk_count_ == most_chunks)
      throw OutOfMemory("over 2^30 operations are waiting for answers");
    auto* const slots = new TableSlot[slots_per_chunk];
    for (std::size_t i = 0; i < slots_per_chunk; ++i) {
      slots[i].token = one_generation | (chunk_count_ * slots_per_chunk + i) << flag_bits;
      if (i % slots_per_list == 0) lists_.push_back({&slots[i], slots_per_list});
      if ((i + 1) % slots_per_list != 0) slots[i].next_free = &slots[i + 1];
    }
    chunks.at(chunk_count_++).store(slots, std::memory_order_release);
  }

  SpinLock lock_;
  std::vector<FreeSlots> lists_ LAMELLAR_GUARDED_BY(lock_);
  std::size_t chunk_count_ LAMELLAR_GUARDED_BY(lock_) = 0;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local FreeSlots own_slots;

/// Sees to it that a thread's free slots go back when it ends.
void return_own_slots_at_exit() {
  struct AtExit {
    ~AtExit() { SharedSlots::get().give(std::exchange(own_slots, {})); }
  };
  static thread_local const AtExit at_exit;
}

[[gnu::noinline]] void refill_own_slots() {
  return_own_slots_at_exit();
  own_slots = SharedSlots::get().take();
}

/// When a thread's list is empty or too long.
[[gnu::noinline]] void trim_own_slots() noexcept {
  return_own_slots_at_exit();
  if (own_slots.count != 0) SharedSlots::get().give(std::exchange(own_slots, {}));
}

/// Null for a number that no slot has.
TableSlot* slot_of(OpToken token) noexcept {
  const std::uint64_t number = (static_cast<std::uint64_t>(token) % one_generation) >> flag_bits;
  TableSlot* const chunk = chunks[number / slots_per_chunk].load(std::memory_order_acquire);
  return chunk != nullptr ? &chunk[number % slots_per_chunk] : nullptr;
}

[[noreturn, gnu::noinline]] void throw_unknown_token(OpToken token) {
  throw Error(fmt::format("an answer came for operation {:#x}, which is not pending on this PE",
                          static_cast<std::uint64_t>(token)));
}

}  // namespace

PendingOp::PendingOp(Kind kind) {
  if (own_slots.first == nullptr) [[unlikely]] {
    refill_own_slots();
  }
  TableSlot& slot = *own_slots.first;
  own_slots = {slot.next_free, own_slots.count - 1};
  slot.op = this;
  slot.is_owned = false;
  slot.kind.store(kind, std::memory_order_relaxed);
  slot_ = &slot;
}

void PendingOp::leave_table() noexcept {
  TableSlot& slot = *std::exchange(slot_, nullptr);
  const std::uint64_t next = slot.token.load(std::memory_order_relaxed) + one_generation;
  // Generation 0 is skipped, so that no token is 0.
  slot.token.store(next < one_generation ? next + one_generation : next, std::memory_order_relaxed);
  slot.kind.store(Kind::unlisted, std::memory_order_relaxed);
  if (own_slots.count % (2 * slots_per_list) == 0) [[unlikely]] {
    trim_own_slots();
  }
  slot.next_free = own_slots.first;
  own_slots = {&slot, own_slots.count + 1};
}

AnsweredOp::AnsweredOp(OpToken token) {
  const TableSlot* const slot = slot_of(token);
  if (slot == nullptr ||
      slot->token.load(std::memory_order_relaxed) != static_cast<std::uint64_t>(token))
    throw_unknown_token(token);
  op_ = slot->op;
  if (slot->is_owned) owned_.reset(op_);
}

void give_to_table(std::unique_ptr<PendingOp> op) noexcept {
  slot_of(op.release()->token())->is_owned = true;
}

std::array<std::size_t, 6> count_pending_ops() {
  std::array<std::size_t, 6> counts{};
  for (const std::atomic<TableSlot*>& chunk : chunks) {
    const TableSlot* const slots = chunk.load(std::memory_order_acquire);
    if (slots == nullptr) break;
    for (std::size_t i = 0; i < slots_per_chunk; ++i)
      ++counts.at(static_cast<std::size_t>(slots[i].kind.load(std::memory_order_relaxed)));
  }
  return counts;
}

}  // namespace lamellar::detail
