#pragma once

#include <atomic>
#include <cstdint>
#include <typeinfo>
#include <utility>

#include <lamellar/detail/export.hpp>
#include <lamellar/detail/wire.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Names a function on every PE: a hash of its module's build id, and its offset in the module.
enum class CodeId : std::uint64_t {};

/// Both throw Error for a module that they cannot identify.
LAMELLAR_EXPORT CodeId code_id(const void* function);
LAMELLAR_EXPORT const void* code_address(CodeId id);

/// What a run holds, which decides how its completion is counted.
enum class RunKind : std::uint8_t {
  one_way,  ///< Finished when the receiver acknowledges it.
  request,  ///< Finished when the reply has been handled.
  reply,
  pins,             ///< The ids of the objects that the batch refers to.
  acknowledgement,  ///< How many one-way messages have finished.
  service,          ///< For one of the runtime's own protocols.
};

/// A run of messages to one handler, as that handler's loop sees it:
///
///     while (delivery.more()) { read the arguments; delivery.count(); call the handler; }
///
/// If the handler suspends, the messages not yet counted pass to another fiber and `more` turns
/// false.
class Delivery {
 public:
  [[nodiscard]] bool more() const noexcept {
    __builtin_prefetch(in.at + prefetch_distance);
    return left_ != 0;
  }

  /// The message's bytes may be gone after this.
  void count() {
    if (--left_ == 0) [[unlikely]] {
      on_last();
    }
  }

  /// For a handler that reads its message in place, and so must not suspend.
  void count_in_place() noexcept { --left_; }
  std::uint64_t count_all_in_place() noexcept { return std::exchange(left_, 0); }

  Reader in;
  Pe source = 0;  ///< In the world.

 protected:
  ~Delivery() = default;
  virtual void on_last() = 0;

  std::uint64_t left_ = 0;
};

/// The sender's name for a handler's loop.
struct Handler {
  void (*run)(Delivery&);
  RunKind kind;
  const std::type_info* name;
  mutable std::atomic<CodeId> id{};  ///< Found on first use.
};

/// Gives a loop an address in the module that sends to it, whichever other modules share its code.
template <void (*Run)(Delivery&)>
LAMELLAR_MODULE_LOCAL void entry_of(Delivery& delivery) {
  Run(delivery);
}

/// The type `Name` stands for it in statistics and traces.
template <void (*Run)(Delivery&), RunKind Kind, class Name>
LAMELLAR_MODULE_LOCAL inline constinit Handler handler_for{
    .run = entry_of<Run>, .kind = Kind, .name = &typeid(Name)};

}  // namespace lamellar::detail
