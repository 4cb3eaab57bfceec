#pragma once

#include <cfenv>
#include <cstdint>
#include <cstring>

namespace lamellar::detail {

/// A thread's rounding direction, floating-point traps and treatment of subnormal numbers. On
/// x86-64 it uses the registers itself, as `fesetmode` takes longer than a whole small handler.
class FloatMode {
 public:
#ifdef __x86_64__
  /// The calling thread's.
  [[nodiscard]] static FloatMode current() noexcept {
    FloatMode mode;
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(mode.sse_), "=m"(mode.x87_));
    // Most code raises this flag at once, and a load that changes nothing is the cheapest.
    mode.sse_ = (mode.sse_ & ~sse_exception_flags) | sse_inexact_flag;
    return mode;
  }

  /// Makes it the calling thread's, whose exception flags may be lost.
  void load() const noexcept {
    std::uint16_t x87 = 0;  // NOLINT(misc-const-correctness): the assembly writes it
    asm volatile("ldmxcsr %1; fnstcw %0" : "=m"(x87) : "m"(sse_));
    if (x87 != x87_) [[unlikely]] {
      asm volatile("fnclex; fldcw %0" : : "m"(x87_));
    }
  }

  bool operator==(const FloatMode&) const = default;
#else
  [[nodiscard]] static FloatMode current() noexcept {
    FloatMode mode;
    fegetmode(&mode.mode_);
    return mode;
  }
  void load() const noexcept { fesetmode(&mode_); }
  bool operator==(const FloatMode& other) const noexcept {
    return std::memcmp(&mode_, &other.mode_, sizeof mode_) == 0;
  }
#endif

  /// Like `load`, but leaves a thread that is in this mode as it is.
  void restore() const noexcept {
    if (current() != *this) load();
  }

 private:
  FloatMode() = default;

#ifdef __x86_64__
  static constexpr std::uint32_t sse_exception_flags = 0x3f;
  static constexpr std::uint32_t sse_inexact_flag = 0x20;

  std::uint32_t sse_ = 0;
  std::uint16_t x87_ = 0;
#else
  femode_t mode_{};
#endif
};

/// Gives the calling thread a mode, and at the end the one that it had.
class FloatModeScope {
 public:
  /// Keeps the present mode until then.
  FloatModeScope() = default;
  explicit FloatModeScope(FloatMode mode) noexcept {
    if (mode != before_) mode.load();
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() { before_.restore(); }

 private:
  const FloatMode before_ = FloatMode::current();
};

}  // namespace lamellar::detail
