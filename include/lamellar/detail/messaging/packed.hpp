#pragma once

#include <cstddef>
#include <vector>

#include <lamellar/detail/support/codec.hpp>

namespace lamellar::detail {

/// Values in the form in which they travel, kept outside a message. It holds the objects that they
/// name, and can travel itself, so code that is no template can carry any type.
struct LAMELLAR_EXPORT Packed {
  template <class... Values>
  static Packed of(const Values&... values) {
    Packed packed;
    packed.append([&]([[maybe_unused]] Writer& out) { (encode(out, values), ...); });
    return packed;
  }

  /// If it throws, nothing has been added.
  void append(Payload payload);

  /// Writes the values as if they were being encoded.
  void write_values(Writer& out) const;

  /// Calls `read` with a reader of the values.
  void open(TeamState& team, FunctionRef<void(Reader&)> read) const;

  template <class T>
  [[nodiscard]] T as(TeamState& team) const {
    std::optional<T> value;
    open(team, [&value](Reader& in) { value.emplace(decode<T>(in)); });
    return std::move(*value);  // NOLINT(bugprone-unchecked-optional-access)
  }

  std::vector<std::byte> bytes;
  std::vector<Handle> objects;  ///< Sorted by id.
};

template <>
struct LAMELLAR_EXPORT OwnCodec<Packed> {
  static void write(Writer& out, const Packed& packed);
  static Packed read(Reader& in);
};

}  // namespace lamellar::detail
