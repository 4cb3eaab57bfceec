// A child that a PE forks has copies of the runtime's state and descriptors, but is no PE.
#pragma once

namespace lamellar::detail {

/// Whether this process was forked from one that had a World at the time.
bool is_forked_child() noexcept;

/// While it lives, `fork` marks the child, which then may not call the runtime.
class ForkWatch {
 public:
  /// `in_child` is called there, on the only thread that it has.
  explicit ForkWatch(void (*in_child)() noexcept);
  ForkWatch(const ForkWatch&) = delete;
  ForkWatch& operator=(const ForkWatch&) = delete;
  ~ForkWatch();
};

/// While it lives, a forked child closes that descriptor, as one that calls `exec` would. Peers
/// learn of this process's end from a socket's closing, which a child's copy would put off.
class CloseOnFork {
 public:
  explicit CloseOnFork(int fd);
  CloseOnFork(const CloseOnFork&) = delete;
  CloseOnFork& operator=(const CloseOnFork&) = delete;
  ~CloseOnFork();

 private:
  const int fd_;
};

}  // namespace lamellar::detail
