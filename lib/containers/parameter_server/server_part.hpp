#pragma once

#include <functional>
#include <vector>

#include <lamellar/detail/containers/container_part.hpp>
#include <lamellar/detail/containers/flat_table.hpp>
#include <lamellar/detail/containers/parameter_store.hpp>
#include <lamellar/detail/messaging/threads.hpp>
#include <lamellar/hash.hpp>

namespace lamellar::detail {

/// One PE's keys of a ParameterServer, each with a row of values.
class ServerPart final : public ContainerPart {
 public:
  using Keys = std::vector<std::uint64_t>;
  using Rows = std::vector<std::byte>;
  using Update = std::function<void(void*, const void*, std::size_t)>;

  /// What a call does with its keys. One that has rows applies them first.
  enum class Action : std::uint8_t { push, pull, assign };

  ServerPart(std::vector<Pe> server_pes, std::size_t instances, std::uint64_t key_count,
             std::size_t values_per_key, std::size_t value_size, Update update);

  /// One-sided. `pushed` and `pulled` have a row for each key, or are null.
  Future<void> start(const Indices& keys, const void* pushed, void* pulled, Action action);

  /// `pushed` is empty or has a row for each key.
  Rows serve(const Keys& keys, const Rows& pushed, Action action);

  [[nodiscard]] std::size_t size();
  void clear();

  /// Calls `visit(key, row)` for the key that came in that place, under the lock.
  void visit_at(std::size_t place, NoSuspendScope& scope,
                FunctionRef<void(std::uint64_t, void*)> visit);

  /// The same for the body of a `for_each`, which may send and wait.
  void lend(std::size_t place, FunctionRef<void(std::uint64_t, void*)> body);

  const std::vector<Pe> servers;
  const std::uint64_t key_count;
  const std::size_t values_per_key;
  const std::size_t row_size;
  std::vector<KeyRange> group_ranges;

 private:
  using KeyHash = Hash<std::uint64_t>;
  using Table = FlatTable<std::uint64_t, std::byte*, KeyHash>;

  std::byte* row_for(std::uint64_t key) LAMELLAR_REQUIRES(lock_);
  std::byte* row_at(std::size_t place) LAMELLAR_REQUIRES(lock_);

  const std::size_t rows_per_page_;
  std::vector<std::uint64_t> range_ends_;  // of each PE in `servers`
  Update update_;
  SpinLock lock_{LockRank::user_values};
  Table rows_ LAMELLAR_GUARDED_BY(lock_);
  Keys keys_ LAMELLAR_GUARDED_BY(lock_);  // in the order of the rows in the pages
  std::vector<Rows> pages_ LAMELLAR_GUARDED_BY(lock_);
  Reservation reservation_;  // of the key that a loop has, and under the same lock
  std::uint64_t lent_key_ LAMELLAR_GUARDED_BY(lock_) = 0;
};

}  // namespace lamellar::detail
