#include <algorithm>
#include <memory>
#include <vector>

#include <lamellar/detail/executor/borrowing.hpp>
#include <lamellar/detail/support/no_suspend_scope.hpp>

namespace lamellar::detail {
namespace {

/// Fills a buffer of its own, and then the target, unless that has been taken back.
class StagedFill final : public ValueState<void>, Continuation {
 public:
  explicit StagedFill(std::span<std::byte> target) : target_(target), staging_(target.size()) {}

  static Future<void> start(std::span<std::byte> target,
                            FunctionRef<Future<void>(std::byte*)> fill) {
    auto own = std::make_unique<StagedFill>(target);
    own->filled_ = fill(own->staging_.data());
    state_of(own->filled_).when_ready(*own);
    return Future<void>(own.release());
  }

 private:
  void on_ready() noexcept override {
    try {
      filled_.get();
      const ScopedLock lock(guard_);
      std::copy_n(staging_.begin(), target_.size(), target_.begin());
    } catch (...) {
      set_error(std::current_exception());
    }
    staging_ = std::vector<std::byte>();
    complete();
  }

  bool revoke() noexcept override {
    const ScopedLock lock(guard_);
    target_ = {};
    return true;
  }

  SpinLock guard_;
  std::span<std::byte> target_ LAMELLAR_GUARDED_BY(guard_);
  std::vector<std::byte> staging_;
  Future<void> filled_;
};

}  // namespace

Future<void> fill_borrowed(std::span<std::byte> target, Aliased aliased,
                           FunctionRef<Future<void>(std::byte*)> fill) {
  // Where a wait is refused, the exception destroys the future and most often the target too.
  Future<void> filled = aliased == Aliased::yes || !NoSuspendScope::may_wait()
                            ? StagedFill::start(target, fill)
                            : fill(target.data());
  state_of(filled).mark_borrowing();
  return filled;
}

}  // namespace lamellar::detail
