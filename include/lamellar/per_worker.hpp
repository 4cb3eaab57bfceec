#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <thread>
#include <type_traits>
#include <vector>

#include <lamellar/detail/messaging/threads.hpp>
#include <lamellar/world.hpp>

namespace lamellar {

/// One `T` for each thread that may run the program's code, as scratch state that needs no lock.
/// It is a range over all of them, to be read once the work has finished. Other tasks run on the
/// thread while one waits, so finish a change before calling the runtime.
template <class T>
class PerWorker {
  struct alignas(64) Slot {
    T value;
    std::thread::id thread{};  // of a user's thread
    Slot* next = nullptr;
  };

  template <class Value>
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::forward_iterator_tag;

    Iterator() = default;
    explicit Iterator(Slot* slot) : slot_(slot) {}

    Value& operator*() const { return slot_->value; }
    Value* operator->() const { return std::addressof(slot_->value); }
    Iterator& operator++() { return *this = Iterator(slot_->next); }
    Iterator operator++(int) { return std::exchange(*this, Iterator(slot_->next)); }
    bool operator==(const Iterator&) const = default;

   private:
    Slot* slot_ = nullptr;
  };

 public:
  /// Each `T` is built from copies of `args`.
  template <std::copy_constructible... Args>
    requires std::constructible_from<T, const Args&...>
  explicit PerWorker(const World& world, Args... args)
      : make_([args...] { return new Slot{T(args...)}; }) {
    for (std::size_t left = detail::count_threads(team_state_of(world)); left > 0; --left)
      indexed_.push_back(&add({}));
  }
  PerWorker(const PerWorker&) = delete;
  PerWorker& operator=(const PerWorker&) = delete;
  ~PerWorker() {
    for (Slot* slot = first_; slot != nullptr;) delete std::exchange(slot, slot->next);
  }

  /// The calling thread's. A thread that the user made gets one on its first call.
  T& local() {
    const std::size_t index = detail::current_thread_index;
    if (index < indexed_.size()) return indexed_[index]->value;
    for (Slot* slot = first_; slot != nullptr; slot = slot->next) {
      if (slot->thread == std::this_thread::get_id()) return slot->value;
    }
    return add(std::this_thread::get_id()).value;
  }

  auto begin() { return Iterator<T>(first_); }
  auto end() { return Iterator<T>(); }
  auto begin() const { return Iterator<const T>(first_); }
  auto end() const { return Iterator<const T>(); }

 private:
  Slot& add(std::thread::id thread) {
    Slot* slot = make_();
    slot->thread = thread;
    while (!first_.compare_exchange_weak(slot->next, slot)) {
    }
    return *slot;
  }

  std::function<Slot*()> make_;
  std::atomic<Slot*> first_{nullptr};
  std::vector<Slot*> indexed_;
};

}  // namespace lamellar
