#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <lamellar/detail/containers/array_operation.hpp>

namespace lamellar {

/// The keys from `begin` up to `end`.
struct KeyRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  bool operator==(const KeyRange&) const = default;
};

namespace detail {

/// A ParameterServer of any type of value.
class LAMELLAR_EXPORT ParameterStore : public Handle {
 public:
  /// An empty handle, to be assigned to. Using it throws Error.
  ParameterStore() = default;
  explicit ParameterStore(Lent lent) noexcept : Handle(lent) {}

  [[nodiscard]] std::uint64_t key_count() const;
  [[nodiscard]] std::size_t values_per_key() const;

  /// Each server's keys, by its rank.
  [[nodiscard]] std::vector<KeyRange> key_ranges() const;

 protected:
  /// Takes one key's stored values and its pushed ones, and their number.
  using Update = std::function<void(void*, const void*, std::size_t)>;

  /// Collective over the world. `servers` are world PEs, by rank and then by instance.
  ParameterStore(TeamState& world, std::vector<Pe> servers, std::size_t instances,
                 std::uint64_t key_count, std::size_t values_per_key, std::size_t value_size,
                 std::uint16_t type, Update update);

  /// Throws Error for a bad key or, if a number of pushed values is given, a wrong one. Gives the
  /// number of values that the keys have.
  [[nodiscard]] std::size_t check(const Indices& keys, std::optional<std::size_t> pushed) const;

  /// Either pointer may be null. It has read `pushed` when it returns.
  Future<void> start(const Indices& keys, const void* pushed, void* pulled) const;

  void each_key(FunctionRef<void(std::uint64_t, void*)> visit) const;
};

}  // namespace detail

}  // namespace lamellar
