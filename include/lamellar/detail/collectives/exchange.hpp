// The typed side of the collectives that move whole values.
#pragma once

#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>

namespace lamellar::detail {

/// A vector or a string whose elements travel as their bytes.
template <class T>
concept PlainContainer = travel_of<T> == Travel::container && FlatContainer<T> &&
                         !std::is_empty_v<typename T::value_type> &&
                         requires(T& container) { container.resize(std::size_t{}); };

/// A value that is one block of memory, and may be large enough to be worth moving in place.
template <class T>
concept PlainBlock =
    PlainContainer<T> || (Flat<T> && std::default_initializable<T> && sizeof(T) >= 4096);

template <PlainBlock T>
std::span<const std::byte> block_of(const T& value) {
  if constexpr (PlainContainer<T>) {
    return std::as_bytes(std::span(value.data(), value.size()));
  } else {
    return std::as_bytes(std::span(std::addressof(value), 1));
  }
}

/// Gives the value a size of that many bytes, and gives those.
template <PlainBlock T>
std::span<std::byte> resized_block(T& value, [[maybe_unused]] std::uint64_t bytes) {
  if constexpr (PlainContainer<T>) value.resize(bytes / sizeof(typename T::value_type));
  const std::span<const std::byte> block = block_of(value);
  return {const_cast<std::byte*>(block.data()), block.size()};
}

// What a collective makes of the values that arrive, which come by rank.

/// A vector of them.
template <class T>
struct AsVector {
  using Result = std::vector<T>;

  static Result of(std::vector<T> values) { return values; }

  static void allocate(Result& result, std::span<const std::uint64_t> sizes,
                       std::vector<std::span<std::byte>>& places) {
    result.resize(sizes.size());
    for (std::size_t i = 0; i < sizes.size(); ++i)
      places.push_back(resized_block(result[i], sizes[i]));
  }
};

/// The only one or, where they are vectors, their concatenation.
template <class T>
struct AsOne {
  using Result = T;

  static Result of(std::vector<T> parts) {
    if constexpr (is_instance<T, std::vector>) {
      if (parts.size() != 1) return concatenate(parts);
    }
    return std::move(parts.front());
  }

  static void allocate(Result& result, std::span<const std::uint64_t> sizes,
                       std::vector<std::span<std::byte>>& places) {
    std::uint64_t total = 0;
    for (const std::uint64_t size : sizes) total += size;
    std::span<std::byte> rest = resized_block(result, total);
    for (const std::uint64_t size : sizes) {
      places.push_back(rest.first(size));
      rest = rest.subspan(size);
    }
  }

 private:
  static T concatenate(std::vector<T>& parts) {
    std::size_t size = 0;
    for (const T& part : parts) size += part.size();
    T all;
    all.reserve(size);
    for (T& part : parts) {
      for (auto&& element : std::exchange(part, T())) all.push_back(std::move(element));
    }
    return all;
  }
};

/// One member's call of a collective that moves `T`s, and makes its result as `As` does.
template <class T, template <class> class As>
struct ExchangeOf {
  using Result = typename As<T>::Result;

  /// This member gives these values.
  [[nodiscard]] Future<Result> of_values(const auto& values) const {
    if constexpr (PlainBlock<T>) {
      std::vector<std::span<const std::byte>> given;
      for (const T& value : values) given.push_back(block_of(value));
      return of_blocks(std::move(given), 1);
    } else {
      return of_packed([&](std::vector<Packed>& given) {
        for (const T& value : values) given.push_back(Packed::of(value));
      });
    }
  }

  /// This member gives one, which only the root's is in a broadcast.
  [[nodiscard]] Future<Result> of_value(const T& value) const {
    const bool is_read = PlainBlock<T> || call != Call::broadcast || root == team.my_rank;
    return of_values(std::span(std::addressof(value), is_read ? 1 : 0));
  }

  /// `T` is a vector, and this member gives its elements. A scatter's root gives those of all.
  template <class Element>
  [[nodiscard]] Future<Result> of_elements(std::span<Element> elements) const {
    if constexpr (PlainBlock<T>) {
      return of_blocks({std::as_bytes(elements)}, sizeof(Element));
    } else {
      return of_packed([&](std::vector<Packed>& given) {
        const std::size_t shares = call != Call::scatter ? 1 : root == team.my_rank ? team.size : 0;
        for (Pe rank = 0; rank < shares; ++rank) {
          const Slice share = Slice::share(elements.size(), shares, rank);
          given.emplace_back().append([&](Writer& out) {
            encode_container(out, elements.subspan(share.begin, share.size()));
          });
        }
      });
    }
  }

  TeamState& team;
  Call call;
  Pe root;
  Waiting waiting;

 private:
  [[nodiscard]] Signature signature(std::size_t given) const {
    return {call == Call::all_to_all ? given : 0, root, type_summary<T>, call};
  }

  [[nodiscard]] Future<Result> of_blocks(std::vector<std::span<const std::byte>> given,
                                         std::size_t element_size) const {
    auto result = std::make_unique<Result>();
    const auto allocate = [own = result.get()](std::span<const std::uint64_t> sizes) {
      std::vector<std::span<std::byte>> places;
      places.reserve(sizes.size());
      As<T>::allocate(*own, sizes, places);
      return places;
    };
    const Signature own = signature(given.size());
    return transform(
        start_block_exchange(team, own, {std::move(given), element_size, allocate}, waiting),
        [result = std::move(result)] { return std::move(*result); });
  }

  [[nodiscard]] Future<Result> of_packed(FunctionRef<void(std::vector<Packed>&)> pack) const {
    NoSuspendScope::check_send();
    std::vector<Packed> given;
    try {
      pack(given);
    } catch (...) {
      fail_call(team, signature(team.size));
      throw;
    }
    const auto unpack = [own = &team](std::vector<Packed> entries) {
      std::vector<T> values;
      values.reserve(entries.size());
      for (Packed& entry : entries) values.push_back(std::exchange(entry, {}).as<T>(*own));
      return As<T>::of(std::move(values));
    };
    const Signature own = signature(given.size());
    if constexpr (Flat<T>) {
      return transform(start_exchange(team, own, std::move(given)), unpack);
    } else {
      // Decoding may throw, so it is part of the collective.
      auto result = std::make_unique<std::optional<Result>>();
      auto done = start_exchange(team, own, std::move(given),
                                 [unpack, place = result.get()](std::vector<Packed> entries) {
                                   place->emplace(unpack(std::move(entries)));
                                 });
      return transform(
          std::move(done), [result = std::move(result)](const std::vector<Packed>& /*none*/) {
            return std::move(**result);  // NOLINT(bugprone-unchecked-optional-access): no error
          });
    }
  }
};

}  // namespace lamellar::detail
