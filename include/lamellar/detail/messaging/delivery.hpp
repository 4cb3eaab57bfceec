#pragma once

#include <atomic>
#include <cstdint>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include <lamellar/detail/link/run.hpp>
#include <lamellar/detail/support/export.hpp>
#include <lamellar/detail/support/float_mode.hpp>
#include <lamellar/detail/support/wire.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// Both throw Error for a module that they cannot identify.
LAMELLAR_EXPORT CodeId code_id(const void* function);
LAMELLAR_EXPORT const void* code_address(CodeId id);

/// The base of a type that names one of the runtime's own handlers, which any thread may run.
struct RuntimeHandler {};

/// A run of messages to one handler, as that handler's loop sees it:
///
///     while (delivery.more()) { read the arguments; delivery.count(); call the handler; }
///
/// If the handler suspends, the messages not yet counted pass to another fiber and `more` turns
/// false.
class Delivery {
 public:
  [[nodiscard]] bool more() const noexcept {
    prefetch_to_read(in.at + prefetch_distance);
    return left_ != 0;
  }

  [[nodiscard]] std::uint64_t left() const noexcept { return left_; }

  /// The message's bytes may be gone after this. It also undoes what the handler before did to the
  /// floating-point mode, unless that was the runtime's own code.
  void count(bool is_users = true) {
    if (is_users) reset_float_mode();
    if (--left_ == 0) [[unlikely]] {
      on_last();
    }
  }

  void reset_float_mode() const noexcept { float_mode_.load(); }

  /// Whether code that could not wait has sent too much. A message that stands for more such calls
  /// should then `catch_up` before the next.
  [[nodiscard]] bool is_interrupted() const noexcept { return is_interrupted_; }
  bool take_interruption() noexcept { return std::exchange(is_interrupted_, false); }

  /// For a handler that reads its message in place, and so must not suspend.
  void count_in_place() noexcept { --left_; }
  std::uint64_t count_all_in_place() noexcept { return std::exchange(left_, 0); }

  /// Says which handler is about to run, for reports.
  virtual void set_name(const std::type_info& /*name*/) {}

  /// Whether a handler should wait for a future on its own stack, which holds further requests
  /// back. Otherwise such waits may be nested without end, and it should use a DeferredMessage.
  [[nodiscard]] virtual bool should_wait_on_stack() const noexcept { return true; }

  Reader in;
  Pe source = 0;  ///< In the world.

 protected:
  friend class DeferredMessage;

  explicit Delivery(FloatMode float_mode) noexcept : float_mode_(float_mode) {}
  ~Delivery() = default;

  /// Leaves one message unacknowledged. False where the sender waits for a reply instead.
  virtual bool withhold_acknowledgement() noexcept { return false; }
  virtual void on_last() = 0;

  std::uint64_t left_ = 0;
  const FloatMode float_mode_;
  bool is_interrupted_ = false;
};

/// A message whose work outlasts its handler's call. While this lives, the objects that its batch
/// named stay alive, and a message that has no reply is unfinished for its sender.
class LAMELLAR_EXPORT DeferredMessage {
 public:
  explicit DeferredMessage(Delivery& delivery);
  DeferredMessage(const DeferredMessage&) = delete;
  DeferredMessage& operator=(const DeferredMessage&) = delete;
  ~DeferredMessage();

 private:
  TeamState& team_state_;
  const Pe source_;
  const std::vector<Pin> pins_;
  const bool owes_acknowledgement_;
};

/// The sender's name for a handler's loop.
struct Handler {
  void (*run)(Delivery&);
  RunKind kind;
  bool is_users;  ///< It is the program's handler or visitor, and not the runtime's own.
  const std::type_info* name;
  // Relaxed is enough, as every thread finds the same id and it publishes nothing.
  mutable std::atomic<CodeId> id{};  ///< Found on first use.
};

/// Gives a loop an address in the module that sends to it, whichever other modules share its code.
template <void (*Run)(Delivery&), class Name>
LAMELLAR_MODULE_LOCAL void entry_of(Delivery& delivery) {
  delivery.set_name(typeid(Name));
  Run(delivery);
}

/// The type `Name` stands for it in statistics, traces and reports.
template <void (*Run)(Delivery&), RunKind Kind, class Name>
LAMELLAR_MODULE_LOCAL inline constinit Handler handler_for{
    .run = entry_of<Run, Name>,
    .kind = Kind,
    .is_users = !std::is_base_of_v<RuntimeHandler, Name>,
    .name = &typeid(Name)};

}  // namespace lamellar::detail
