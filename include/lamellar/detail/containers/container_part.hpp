#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <lamellar/detail/objects/creation.hpp>

// What the containers share that grow as messages arrive: maps, sets, bags and parameter servers.
namespace lamellar::detail {

/// One PE's part of one.
class ContainerPart : public Object {
 public:
  std::atomic<bool> is_in_whole_call{false};
};

/// Throws Error inside a `for_each` on it, where some of its contents are out on loan.
LAMELLAR_EXPORT void require_outside_loops(const ContainerPart& part);

/// Collective. Once no work is left on the team, every member calls `work`, and none returns before
/// all have. What it throws on one is thrown on all. Gives the sum of what it gave.
LAMELLAR_EXPORT std::uint64_t when_quiet(ContainerPart& part, Signature signature,
                                         FunctionRef<std::uint64_t()> work);

inline void change_when_quiet(ContainerPart& part, Signature signature, FunctionRef<void()> work) {
  when_quiet(part, signature, [&] {
    work();
    return 0U;
  });
}

/// The same for work that sends. All members call `begin`, which gives their number of entries,
/// before any calls `work`. It returns when all that they sent has finished.
LAMELLAR_EXPORT std::uint64_t between_visits(ContainerPart& part, Call call,
                                             FunctionRef<std::size_t()> begin,
                                             FunctionRef<std::uint64_t()> work);

}  // namespace lamellar::detail
