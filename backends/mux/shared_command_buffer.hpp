#pragma once

#include <atomic>
#include <concepts>
#include <utility>
#include <vector>

#include <lamellar/detail/support/locks.hpp>

#include "backends/command_buffer.hpp"

namespace lamellar::detail {

/// Passes commands and other items from any thread to one at a time, which works on them with no
/// lock held.
template <class Item>
class alignas(64) SharedCommandBuffer final : public CommandSink {
 public:
  void on_command(Pe pe, std::uint64_t header, Bytes payload) override {
    const ScopedLock lock(lock_);
    filling_.commands.push(pe, header, payload);
    is_empty_.store(false, std::memory_order_relaxed);
  }

  void push(const Item& item) {
    const ScopedLock lock(lock_);
    filling_.items.push_back(item);
    is_empty_.store(false, std::memory_order_relaxed);
  }

  /// It orders nothing.
  [[nodiscard]] bool empty() const noexcept { return is_empty_.load(std::memory_order_relaxed); }

  /// Takes out all that it has, the commands first. False when there was nothing.
  bool deliver(CommandSink& sink, std::invocable<const Item&> auto use) {
    if (empty()) return false;
    {
      const ScopedLock lock(lock_);
      std::swap(filling_, taken_);
      is_empty_.store(true, std::memory_order_relaxed);
    }
    taken_.commands.deliver(sink);
    for (const Item& item : taken_.items) use(item);
    taken_.items.clear();
    return true;
  }

 private:
  struct Contents {
    CommandBuffer commands;
    std::vector<Item> items;
  };

  SpinLock lock_;
  std::atomic<bool> is_empty_{true};
  Contents filling_ LAMELLAR_GUARDED_BY(lock_);
  Contents taken_;
};

}  // namespace lamellar::detail
