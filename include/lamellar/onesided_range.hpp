#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/ranges.hpp>
#include <lamellar/error.hpp>

namespace lamellar {

/// An input range of an array's elements, which can be read once. It fetches the next block while
/// the current one is being read, and each block is read as a `get` is.
template <class Array>
class OneSidedRange : public std::ranges::view_base {
  using T = typename Array::value_type;

  class Blocks {
   public:
    explicit Blocks(Array array) : array_(std::move(array)) { fetch(); }
    Blocks(const Blocks&) = delete;
    Blocks& operator=(const Blocks&) = delete;
    ~Blocks() {
      if (!coming_.valid()) return;
      state_of(coming_).try_to_end_borrowing();
      coming_.detach();
    }

    [[nodiscard]] std::size_t size() const { return array_.size(); }

    std::span<const T> first() {
      if (std::exchange(has_begun_, true)) throw Error("a onesided_iter can be read only once");
      return next();
    }

    /// Empty at the end.
    std::span<const T> next() {
      if (!coming_.valid()) return {};
      coming_.get();
      std::swap(current_, ahead_);
      fetch();
      return elements(current_);
    }

   private:
    /// Unlike bools, these are never packed in a vector.
    struct Cell {
      T value;
    };
    static std::span<T> elements(std::vector<Cell>& cells) {
      return {reinterpret_cast<T*>(cells.data()), cells.size()};
    }

    void fetch() {
      constexpr std::size_t block_bytes = std::size_t{256} << 10;
      const std::size_t count =
          std::min(std::max<std::size_t>(block_bytes / sizeof(T), 1), size() - asked_);
      if (count == 0) return;
      ahead_.resize(count, {detail::zeroed<T>()});
      coming_ = array_.get_into(asked_, elements(ahead_));
      asked_ += count;
    }

    Array array_;
    bool has_begun_ = false;
    std::size_t asked_ = 0;
    std::vector<Cell> current_;
    std::vector<Cell> ahead_;
    Future<void> coming_;
  };

 public:
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Blocks& blocks) : blocks_(&blocks), left_(blocks.first()) {}

    const T& operator*() const { return left_.front(); }
    Iterator& operator++() {
      left_ = left_.subspan(1);
      if (left_.empty()) [[unlikely]] {
        left_ = blocks_->next();
      }
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return left_.empty(); }

   private:
    Blocks* blocks_;
    std::span<const T> left_;
  };

  explicit OneSidedRange(Array array) : blocks_(std::make_unique<Blocks>(std::move(array))) {}

  /// The range can be read once, so a second call throws Error.
  [[nodiscard]] Iterator begin() const { return Iterator(*blocks_); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }
  [[nodiscard]] std::size_t size() const { return blocks_->size(); }

 private:
  std::unique_ptr<Blocks> blocks_;
};

}  // namespace lamellar
