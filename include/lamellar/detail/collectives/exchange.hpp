// The typed side of the collectives that move whole values.
#pragma once

#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <lamellar/detail/collectives/collective.hpp>
#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/values_and_counts.hpp>

namespace lamellar::detail {

/// Its bytes are all there is to it. The standard does not call a pair trivially copyable.
template <class T>
inline constexpr bool is_plain = Flat<T>;
template <class... Members>
// NOLINTNEXTLINE(misc-redundant-expression): members may be of one type
inline constexpr bool is_plain<std::tuple<Members...>> = (is_plain<Members> && ...);
template <class First, class Second>
inline constexpr bool is_plain<std::pair<First, Second>> = is_plain<std::tuple<First, Second>>;

/// A vector or a string whose elements can be moved as their bytes.
template <class T>
concept PlainContainer =
    travel_of<T> == Travel::container && std::ranges::contiguous_range<T> &&
    is_plain<typename T::value_type> && std::default_initializable<typename T::value_type> &&
    !std::is_empty_v<typename T::value_type> && requires(T& container) {
      container.reserve(std::size_t{});
      container.resize(std::size_t{});
    };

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
  if constexpr (PlainContainer<T>) {
    const std::size_t count = bytes / sizeof(typename T::value_type);
    value.reserve(count);
    prefer_huge_pages(value.data(), bytes);
    value.resize(count);
  }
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

/// The concatenation of vectors, and their lengths.
template <class T>
struct AsCounted {
  using Result = ValuesAndCounts<T, std::vector<std::size_t>>;

  static Result of(std::vector<T> parts) {
    Result result;
    for (const T& part : parts) result.counts.push_back(part.size());
    result.values = AsOne<T>::of(std::move(parts));
    return result;
  }

  static void allocate(Result& result, std::span<const std::uint64_t> sizes,
                       std::vector<std::span<std::byte>>& places) {
    for (const std::uint64_t size : sizes)
      result.counts.push_back(size / sizeof(typename T::value_type));
    AsOne<T>::allocate(result.values, sizes, places);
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

  /// `T` is a vector, and this member gives each other in turn that many of the elements from
  /// `first`. Those are plain bytes in a row if the vector's are.
  template <std::random_access_iterator Iterator>
  [[nodiscard]] Future<Result> of_runs(Iterator first, std::span<const std::size_t> counts) const {
    const auto next = [&first](std::size_t count) {
      const Iterator begin =
          std::exchange(first, first + static_cast<std::iter_difference_t<Iterator>>(count));
      return std::ranges::subrange(begin, first);
    };
    if constexpr (PlainBlock<T>) {
      std::vector<std::span<const std::byte>> given;
      for (const std::size_t count : counts) given.push_back(std::as_bytes(std::span(next(count))));
      return of_blocks(std::move(given), sizeof(typename T::value_type));
    } else {
      return of_packed([&](std::vector<Packed>& given) {
        for (const std::size_t count : counts) {
          given.emplace_back().append([count, run = next(count)](Writer& out) {
            encode(out, std::uint64_t{count});
            for (const auto& element : run) encode<typename T::value_type>(out, element);
          });
        }
      });
    }
  }

  /// Gives what `work` gives. If that throws, so does the other members' call.
  template <class Work>
  auto prepare(Work work) const {
    team.require_member();
    NoSuspendScope::check_send();
    try {
      return work();
    } catch (...) {
      fail_call(team, signature(team.size));
      throw;
    }
  }

  TeamState& team;
  Call call;
  Pe root;
  Waiting waiting;
  bool is_private = false;  ///< See Blocks.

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
        start_block_exchange(team, own, {std::move(given), element_size, allocate, is_private},
                             waiting),
        [result = std::move(result)] { return std::move(*result); });
  }

  [[nodiscard]] Future<Result> of_packed(FunctionRef<void(std::vector<Packed>&)> pack) const {
    std::vector<Packed> given;
    prepare([&] { pack(given); });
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
