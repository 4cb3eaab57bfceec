#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

namespace lamellar::detail {

/// Deals a map's shards out to the threads that would otherwise wait for one that is growing.
class SharedGrowth {
 public:
  /// Lasts while a shard grows because an entry is being added to it.
  class Round {
   public:
    Round(SharedGrowth& growth, std::size_t shards) noexcept : growth_(growth) {
      if (growth.rounds_++ == 0) growth.left_ = shards;
    }
    Round(const Round&) = delete;
    Round& operator=(const Round&) = delete;
    ~Round() { --growth_.rounds_; }

   private:
    SharedGrowth& growth_;
  };

  [[nodiscard]] bool is_under_way() const noexcept { return rounds_ != 0; }

  /// Gives each shard's number once, while any round lasts.
  std::optional<std::size_t> take_shard() noexcept {
    for (std::size_t left = is_under_way() ? left_.load() : 0; left != 0;) {
      if (left_.compare_exchange_weak(left, left - 1)) return left - 1;
    }
    return std::nullopt;
  }

 private:
  std::atomic<std::size_t> rounds_{0};
  std::atomic<std::size_t> left_{0};
};

}  // namespace lamellar::detail
