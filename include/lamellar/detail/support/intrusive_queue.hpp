#pragma once

#include <utility>

namespace lamellar::detail {

/// A first-in first-out queue of nodes that it does not own, linked through `Node::next`.
template <class Node>
class IntrusiveQueue {
 public:
  [[nodiscard]] bool empty() const noexcept { return head_ == nullptr; }
  [[nodiscard]] Node* front() const noexcept { return head_; }

  void push_back(Node& node) noexcept {
    node.next = nullptr;
    (empty() ? head_ : tail_->next) = &node;
    tail_ = &node;
  }

  void push_front(Node& node) noexcept {
    if (empty()) tail_ = &node;
    node.next = std::exchange(head_, &node);
  }

  /// Null when empty.
  Node* pop_front() noexcept { return empty() ? nullptr : std::exchange(head_, head_->next); }

  /// False when the node was not in the queue.
  bool remove(const Node& node) noexcept {
    Node* previous = nullptr;
    for (Node* at = head_; at != nullptr; previous = std::exchange(at, at->next)) {
      if (at != &node) continue;
      (previous == nullptr ? head_ : previous->next) = at->next;
      if (tail_ == at) tail_ = previous;
      return true;
    }
    return false;
  }

 private:
  Node* head_ = nullptr;
  Node* tail_ = nullptr;
};

}  // namespace lamellar::detail
