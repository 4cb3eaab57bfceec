#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include <lamellar/detail/containers/array_kernels.hpp>
#include <lamellar/detail/containers/element_cursor.hpp>
#include <lamellar/detail/messaging/update_log.hpp>

// Updates and visits of single elements that have no future. Each is a message, until a thread
// makes so many that they are worth bucketing as a batch's indices are.
namespace lamellar::detail {

/// Sends each owner its posts as one bucket.
class LAMELLAR_EXPORT ElementLog final : public UpdateLog {
 public:
  static constexpr std::size_t most_operand_bytes = 32;

  /// Does nothing where the team is too large for the budget, or the part for 32 bits.
  static void try_open(ArrayPart& part, const Handler& handler, std::size_t operand_size);

  ElementLog(ArrayPart& part, const Handler& handler, std::size_t operand_size, std::size_t length);

  template <Flat... Operands>
  [[gnu::always_inline]] static void add(LogCursor& cursor, std::size_t index,
                                         const Operands&... operands) {
    cursor.append<std::uint64_t>([&](std::uint64_t& entry) __attribute__((always_inline)) {
      std::byte* out = cursor.aside;
      entry = index;
      (write_fixed(out, operands), ...);
      cursor.aside = out;
    });
  }

 private:
  Room room() noexcept override {
    return {std::as_writable_bytes(std::span(indices_.get(), length_)), operands_.get()};
  }
  void pass_on(std::size_t first, std::size_t /*logs_so_far*/) override {
    send_all(first, length_);
  }
  void send_all(std::size_t first, std::size_t end) override;

  const std::unique_ptr<std::uint64_t[]> indices_;
  const std::unique_ptr<std::byte[]> operands_;
  ArrayPart& part_;
  const Handler& bucket_handler_;
  const std::size_t operand_size_;
};

template <class... Operands>
concept FitElementLog =
    (Flat<Operands> && ...) && (fixed_size<Operands> + ...) <= ElementLog::most_operand_bytes;

/// `index` is of the whole array. The handler `single` gets the array, an offset and the operands,
/// and that of the `Kernel` gets buckets.
template <class Kernel, class... Operands>
[[gnu::always_inline]] inline void post_to_element(ArrayPart& part, std::size_t index,
                                                   const Handler& single,
                                                   const Operands&... operands) {
  if constexpr (FitElementLog<Operands...>) {
    if (LogCursor* const cursor = log_cursors.find(part, Kernel::bucket_handler()))
      return ElementLog::add(*cursor, index, operands...);
  }
  const auto [rank, offset] = part.layout.locate(index);
  TeamState& team = part.team_state();
  send(team, team.member(rank), single, Handle(Handle::Lent{&part}), offset, operands...);
  if constexpr (FitElementLog<Operands...>) {
    if (log_cursors.count_post(team)) [[unlikely]] {
      ElementLog::try_open(part, Kernel::bucket_handler(), (fixed_size<Operands> + ...));
    }
  }
}

/// The messages of `post`, each of which begins with its array's id and its offset.
struct Posts {
  /// Applies those from `at` that are for the same array as the first, and gives their end.
  const std::byte* (*apply)(std::byte* elements, const std::byte* at, const std::byte* end);
  std::size_t message_size;
};

/// A run of messages to one array takes each of its locks once.
LAMELLAR_EXPORT void serve_posts(Delivery& delivery, Posts posts);

/// The operations get offsets of 32 bits. The first is for buckets whose posts have one operand.
LAMELLAR_EXPORT void serve_post_buckets(Delivery& delivery, const Operation& shared,
                                        const Operation& each);

/// What `post` sends, and what its owner does with it.
template <class T, class Op>
class PostKernel {
  using Change = Update<T, Op>;

 public:
  [[gnu::always_inline]] static void post(ArrayPart& part, std::size_t index, const T& value) {
    post_to_element<PostKernel>(part, index, handler_for<&serve, RunKind::one_way, Change>,
                                std::bit_cast<std::array<std::byte, sizeof(T)>>(value));
  }

  static const Handler& bucket_handler() {
    return handler_for<&serve_buckets, RunKind::one_way, Change>;
  }

 private:
  static constexpr std::size_t size = sizeof(ObjectId) + sizeof(std::size_t) + sizeof(T);

  static void serve(Delivery& delivery) { serve_posts(delivery, {apply, size}); }

  static void serve_buckets(Delivery& delivery) {
    serve_post_buckets(delivery, operation_of<T, Change, false, false, std::uint32_t>,
                       operation_of<T, Change, true, false, std::uint32_t>);
  }

  static const std::byte* apply(std::byte* data, const std::byte* at, const std::byte* end) {
    const auto id = load_bytes<ObjectId>(at);
    auto* const elements = reinterpret_cast<T*>(data);
    for (; at != end && load_bytes<ObjectId>(at) == id; at += size) {
      __builtin_prefetch(at + prefetch_distance);
      // A later message's offset may be of another array, which costs only the prefetch.
      if (constexpr std::size_t ahead = 16 * size; static_cast<std::size_t>(end - at) > ahead) {
        const std::uintptr_t later = reinterpret_cast<std::uintptr_t>(elements) +
                                     load_bytes<std::size_t>(at + ahead + sizeof id) * sizeof(T);
        __builtin_prefetch(reinterpret_cast<const void*>(later), 1);  // NOLINT(*-no-int-to-ptr)
      }
      Change::apply(elements[load_bytes<std::size_t>(at + sizeof id)],
                    load_bytes<T>(at + size - sizeof(T)));
    }
    return at;
  }
};

/// A copy of a bucket of visits, in which those under one lock are together.
struct VisitBucket {
  /// So many more offsets can be read, to prefetch with.
  static constexpr std::size_t padding = ElementCursor<char>::visits_ahead;

  LAMELLAR_EXPORT VisitBucket(Reader& in, std::size_t operand_size);

  ArrayPart* part = nullptr;
  std::size_t count = 0;
  std::size_t operand_step = 0;  ///< 0 if all have the same.
  std::vector<std::uint32_t> offsets;
  std::vector<std::byte> operands;
};

template <class Plain>
class ElementVisits;

/// The visits of an array that has no guards.
template <class Cursor, class F, class R, VisitorForm Form, class... Params>
class ElementVisits<Visit<Cursor, Absent::impossible, F, R, Form, Params...>> {
  using Plain = Visit<Cursor, Absent::impossible, F, R, Form, Params...>;

 public:
  template <class G, class... Args>
  [[gnu::always_inline]] static void post(ArrayPart& part, std::size_t index, const G& f,
                                          Args&&... args) {
    with_call(
        [&](auto /*call*/, const Plain& /*visit*/, const Handle& /*array*/, std::size_t at,
            const auto&... operands) __attribute__((always_inline)) {
          post_to_element<ElementVisits>(
              part, at, handler_for<&Plain::serve, RunKind::one_way, Plain>, operands...);
        },
        Plain{}, Handle(Handle::Lent{&part}), index, travelling(f), std::forward<Args>(args)...);
  }

  static const Handler& bucket_handler() {
    return handler_for<&serve_buckets, RunKind::one_way, Plain>;
  }

 private:
  static void serve_buckets(Delivery& delivery) {
    constexpr std::size_t size = (fixed_size<F> + ... + fixed_size<Params>);
    Context context(*delivery.in.team, delivery.source);
    while (delivery.more()) {
      const VisitBucket bucket(delivery.in, size);
      make_visits(delivery, bucket.count, [&](NoSuspendScope& scope) {
        return [&, cursor = Cursor(*bucket.part), offsets = bucket.offsets.data(),
                operands = bucket.operands.data(), step = bucket.operand_step](std::size_t i) {
          cursor.prefetch(offsets[i + VisitBucket::padding]);
          visit(context, *cursor.find(scope, offsets[i]), Reader({operands + i * step, size}));
        };
      });
    }
  }

  [[gnu::always_inline]] static void visit(Context& context, typename Cursor::Value& element,
                                           Reader in) {
    std::tuple<F, Params...> values{decode<F>(in), decode<Params>(in)...};
    std::apply(
        [&](F& f, Params&... arguments) __attribute__((always_inline)) {
          static_cast<void>(Plain::call(context, element, f, std::move(arguments)...));
        },
        values);
  }
};

}  // namespace lamellar::detail
