#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <span>
#include <tuple>
#include <type_traits>

#include <lamellar/detail/memory/pages.hpp>
#include <lamellar/detail/support/codec.hpp>
#include <lamellar/op.hpp>

// What the compiled sort needs to know of the elements.
namespace lamellar::detail {

/// An order of records of one size. Any number of threads may use it at once.
class Ordering {
 public:
  using Records = std::span<const std::byte>;

  [[nodiscard]] virtual bool less(const std::byte* one, const std::byte* other) const = 0;
  /// Ties come from the first.
  virtual void merge(Records first, Records second, std::byte* out) const = 0;
  /// May use as many bytes at `scratch`. If it throws, the records are as they were.
  virtual void sort(std::span<std::byte> records, std::byte* scratch) const = 0;

  const std::size_t record_size;
  const std::size_t most_sorted;  ///< The records that one call of `sort` can take.

 protected:
  Ordering(std::size_t size, std::size_t most) noexcept : record_size(size), most_sorted(most) {}
  Ordering(const Ordering&) = default;
  ~Ordering() = default;
};

enum class NumberKind : std::uint8_t { unsigned_integer, signed_integer, real };

/// Integers of 2, 4 or 8 bytes, or reals of 4 or 8. NaNs go last. May use as many bytes at
/// `scratch`.
LAMELLAR_EXPORT void sort_numbers(std::span<std::byte> numbers, std::size_t size, NumberKind kind,
                                  std::byte* scratch);

/// Merges integers with vector instructions. False, with nothing done, if they have under 4 bytes
/// or this CPU has no instructions that pay.
LAMELLAR_EXPORT bool try_merge_integers(Ordering::Records first, Ordering::Records second,
                                        std::byte* out, std::size_t size, bool is_signed) noexcept;

inline constexpr unsigned position_bits = 20;

/// Each of up to `2^position_bits` keys is `width` words, the first of which counts most. Gives
/// their positions in a stable order, as numbers of 64 bits.
LAMELLAR_EXPORT Pages order_by_words(std::span<const std::uint64_t> keys, std::size_t width);

template <class N>
concept Number = std::is_arithmetic_v<N> || std::is_enum_v<N> || WideInteger<N>;

template <class N>
concept NumberInWord = Number<N> && sizeof(N) <= sizeof(std::uint64_t);

template <class K>
concept TupleLike = is_instance<K, std::tuple> || is_instance<K, std::pair>;

/// Says what an array of a fixed length holds, and nothing of other types.
template <class K>
struct ArrayOf {};
template <class Element, std::size_t Length>
struct ArrayOf<std::array<Element, Length>> {
  using Member = std::remove_cv_t<Element>;
  static constexpr std::size_t length = Length;
};
template <class Element, std::size_t Length>
struct ArrayOf<Element[Length]> : ArrayOf<std::array<Element, Length>> {};

template <class K>
concept FixedArray = requires { ArrayOf<K>::length; };

template <class K>
consteval std::size_t count_words() {
  if constexpr (NumberInWord<K>) {
    return 1;
  } else if constexpr (FixedArray<K>) {
    return ArrayOf<K>::length * count_words<typename ArrayOf<K>::Member>();
  } else if constexpr (TupleLike<K>) {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      const bool fits = (count_words<std::remove_cvref_t<std::tuple_element_t<I, K>>>() && ...);
      return fits ? (count_words<std::remove_cvref_t<std::tuple_element_t<I, K>>>() + ... + 0) : 0;
    }(std::make_index_sequence<std::tuple_size_v<K>>());
  } else {
    return 0;
  }
}

/// Writes words that compare as the key does.
template <class K>
void write_words(const K& key, std::uint64_t*& out) {
  constexpr std::uint64_t sign = std::uint64_t{1} << 63;
  if constexpr (FixedArray<K>) {
    for (const auto& member : key) write_words(member, out);
  } else if constexpr (TupleLike<K>) {
    std::apply([&out](const auto&... members) { (write_words(members, out), ...); }, key);
  } else if constexpr (std::is_enum_v<K>) {
    write_words(static_cast<std::underlying_type_t<K>>(key), out);
  } else if constexpr (std::floating_point<K>) {
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(key));
    *out++ = is_nan(key) ? ~std::uint64_t{0} : bits >= sign ? sign - (bits - sign) : sign + bits;
  } else {
    *out++ = static_cast<std::uint64_t>(key) ^ (std::is_signed_v<K> ? sign : 0);
  }
}

/// `<`, but with NaNs last, enums by their values and arrays by their elements, in the members of a
/// tuple too.
template <class K>
[[gnu::always_inline]] inline bool key_less(const K& one, const K& other) {
  static_assert(!std::is_pointer_v<K>,
                "lamellar: a sort's key cannot be a pointer; give a reference to the array, or a "
                "string_view");
  if constexpr (std::floating_point<K>) {
    return !(one >= other) && !is_nan(one);
  } else if constexpr (std::is_enum_v<K>) {
    return static_cast<std::underlying_type_t<K>>(one) <
           static_cast<std::underlying_type_t<K>>(other);
  } else if constexpr (FixedArray<K>) {
    for (std::size_t i = 0; i != ArrayOf<K>::length; ++i) {
      if (key_less(one[i], other[i])) return true;
      if (key_less(other[i], one[i])) break;
    }
    return false;
  } else if constexpr (TupleLike<K>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      bool is_less = false;
      static_cast<void>((((is_less = key_less(std::get<I>(one), std::get<I>(other))) ||
                          key_less(std::get<I>(other), std::get<I>(one))) ||
                         ...));
      return is_less;
    }(std::make_index_sequence<std::tuple_size_v<K>>());
  } else {
    return one < other;
  }
}

template <class K>
concept SortKey = std::is_bounded_array_v<K> || requires(const K& key) {
  { key < key } -> std::convertible_to<bool>;
};

template <class F, class T>
concept KeyOf = SortKey<std::remove_cvref_t<std::invoke_result_t<const F&, const T&>>>;

/// Makes records their own keys, and lets equal ones, such as 0.0 and -0.0, come in any order.
struct OwnKey : std::identity {};

/// Records of type `T`, by what `F` gives for each. It is stable unless that is OwnKey.
template <class T, class F>
class OrderingBy final : public Ordering {
  using Key = std::remove_cvref_t<std::invoke_result_t<const F&, const T&>>;
  static constexpr bool is_of_numbers = std::same_as<F, OwnKey> && std::is_arithmetic_v<T> &&
                                        sizeof(T) >= (std::integral<T> ? 2 : 4) &&
                                        sizeof(T) <= sizeof(std::uint64_t);

 public:
  explicit OrderingBy(F key)
      : Ordering(sizeof(T), is_of_numbers ? std::numeric_limits<std::size_t>::max()
                                          : (std::size_t{1} << position_bits) /
                                                std::max<std::size_t>(count_words<Key>(), 1)),
        key_(std::move(key)) {}

  [[nodiscard]] bool less(const std::byte* one, const std::byte* other) const override {
    return precedes(*typed(one), *typed(other));
  }

  // Two halves at once, each from both ends, as a step waits for the one before it at that end.
  void merge(Records first, Records second, std::byte* out) const override {
    if constexpr (is_of_numbers && std::integral<T>) {
      if (try_merge_integers(first, second, out, sizeof(T), std::is_signed_v<T>)) return;
    }
    const std::span a = elements_in<const T>(first);
    const std::span b = elements_in<const T>(second);
    const std::size_t lower_a = a.size() / 2;
    const std::size_t lower_b = a.empty() ? 0 : count_before(b, a[lower_a]);
    Merging lower(a.first(lower_a), b.first(lower_b), reinterpret_cast<T*>(out));
    Merging upper(a.subspan(lower_a), b.subspan(lower_b), lower.back);
    while (std::ptrdiff_t steps = std::min(lower.safe_steps(), upper.safe_steps())) {
      for (; steps != 0; --steps) {
        step(lower);
        step(upper);
      }
    }
    finish(lower);
    finish(upper);
  }

  void sort(std::span<std::byte> records, std::byte* scratch) const override {
    if constexpr (is_of_numbers) {
      sort_numbers(records, sizeof(T),
                   std::floating_point<T> ? NumberKind::real
                   : std::is_signed_v<T>  ? NumberKind::signed_integer
                                          : NumberKind::unsigned_integer,
                   scratch);
    } else {
      const std::span unsorted = elements_in<const T>(records);
      const Pages positions = order_of(unsorted);
      T* out = reinterpret_cast<T*>(scratch);
      for (const std::uint64_t position : positions.as<std::uint64_t>())
        *out++ = unsorted[position];
      std::memcpy(records.data(), scratch, records.size());
    }
  }

 private:
  /// What is left of two runs, and of the room for their merge.
  struct Merging {
    Merging(std::span<const T> first, std::span<const T> second, T* out) noexcept
        : a(first.data()),
          a_end(a + first.size()),
          b(second.data()),
          b_end(b + second.size()),
          front(out),
          back(out + first.size() + second.size()) {}

    /// In so many the two ends of a run cannot pass each other.
    [[nodiscard]] std::ptrdiff_t safe_steps() const { return std::min(a_end - a, b_end - b) / 2; }

    const T* a;
    const T* a_end;
    const T* b;
    const T* b_end;
    T* front;
    T* back;
  };

  static const T* typed(const std::byte* record) { return reinterpret_cast<const T*>(record); }

  /// Takes a record at each end, with no branch on the data.
  [[gnu::always_inline]] void step(Merging& left) const {
    const bool b_is_first = precedes(*left.b, *left.a);
    const bool a_is_last = precedes(left.b_end[-1], left.a_end[-1]);
    const T least = choose(b_is_first, *left.b, *left.a);
    *--left.back = choose(a_is_last, left.a_end[-1], left.b_end[-1]);
    *left.front++ = least;
    left.b += b_is_first;
    left.a += !b_is_first;
    left.a_end -= a_is_last;
    left.b_end -= !a_is_last;
  }

  void finish(Merging left) const {
    while (std::ptrdiff_t steps = left.safe_steps()) {
      for (; steps != 0; --steps) step(left);
    }
    std::merge(left.a, left.a_end, left.b, left.b_end, left.front,
               [this](const T& one, const T& other) { return precedes(one, other); });
  }

  [[nodiscard]] std::size_t count_before(std::span<const T> run, const T& record) const {
    const auto is_before = [&](const T& each) { return precedes(each, record); };
    return static_cast<std::size_t>(std::ranges::partition_point(run, is_before) - run.begin());
  }

  [[gnu::always_inline]] static T choose(bool takes_one, const T& one, const T& other) {
    if constexpr (std::integral<T>) {
      const std::array both{other, one};
      return takes_one ? both[1] : both[0];
    } else {
      const std::array both{std::addressof(other), std::addressof(one)};
      return *both[takes_one ? 1 : 0];
    }
  }

  [[nodiscard, gnu::always_inline]] bool precedes(const T& one, const T& other) const {
    return key_less<Key>(std::invoke(key_, one), std::invoke(key_, other));
  }

  [[nodiscard]] Pages order_of(std::span<const T> records) const {
    if constexpr (constexpr std::size_t width = count_words<Key>(); width != 0) {
      const Pages keys(records.size(), width * sizeof(std::uint64_t));
      std::uint64_t* out = keys.as<std::uint64_t>().data();
      for (const T& record : records) write_words<Key>(std::invoke(key_, record), out);
      return order_by_words(keys.as<std::uint64_t>(), width);
    } else {
      Pages order(records.size(), sizeof(std::uint64_t));
      const std::span positions = order.as<std::uint64_t>();
      for (std::size_t i = 0; i < positions.size(); ++i) positions[i] = i;
      std::sort(positions.begin(), positions.end(), [&](std::uint64_t one, std::uint64_t other) {
        return one < other ? !precedes(records[other], records[one])
                           : precedes(records[one], records[other]);
      });
      return order;
    }
  }

  F key_;
};

}  // namespace lamellar::detail
