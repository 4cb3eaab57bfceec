#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "lib/support/posix.hpp"

// std::atomic::wait has no deadline, and its notify needs the word to be alive.
namespace lamellar::detail {

/// Sleeps while `word` holds `expected`. It may return early.
template <class Word>
  requires(sizeof(Word) == 4)
void futex_wait(std::atomic<Word>& word, Word expected, Deadline deadline) noexcept {
  const timespec left = time_left(deadline);
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, expected, deadline == never ? nullptr : &left);
}

/// Harmless if the word has been destroyed since it was changed.
inline void futex_wake(const void* word) noexcept {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace lamellar::detail
