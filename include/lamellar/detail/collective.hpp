#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/group.hpp>
#include <lamellar/detail/packed.hpp>
#include <lamellar/future.hpp>

// What the templates of the collectives see of the library, which decides who sends what to whom.
namespace lamellar::detail {

/// What the program called, for the message when members disagree.
enum class Call : std::uint8_t {
  barrier,
  all_reduce,
  all_reduce_in_place,
  reduce,
  reduce_scatter,
  inclusive_scan,
  exclusive_scan,
  broadcast_in_place,
  broadcast,
  scatter,
  gather,
  gatherv,
  all_gather,
  all_gatherv,
  all_to_all,
  quiesce,
  for_each_line,
  split,
  subteam,
  make_darc,
  make_local_rw_darc,
  make_global_rw_darc,
  into_darc,
  into_local_rw,
  into_global_rw,
  collective_write,
  make_region,
  make_array,
  into_unsafe,
  into_read_only,
  into_atomic,
  into_local_lock,
  into_global_lock,
  fill,
  dist_iter,
  save_npy,
  load_npy,
  make_matrix,
  aggregate,
  index_aggregate,
  make_hash_map,
  map_size,
  map_clear,
  map_for_each,
  map_erase_if,
  make_roles,
  make_parameter_server,
  end_world,
};

LAMELLAR_EXPORT const char* name_of(Call call);

/// What all members must agree on.
struct Signature {
  std::uint64_t size = 0;  ///< Elements.
  Pe root = 0;
  std::uint16_t type = 0;  ///< A summary of the element type and the operation.
  Call call = Call::barrier;
};

template <class T>
consteval std::uint16_t summarise_type() {
  std::uint32_t hash = 0;
  for (const char letter : std::string_view(__PRETTY_FUNCTION__)) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x01000193;
  }
  return static_cast<std::uint16_t>(hash ^ hash >> 16);
}

/// Tells types apart, but for one pair in 65,536.
template <class T>
inline constexpr std::uint16_t type_summary = summarise_type<T>();

/// Some of a collective's elements. It may reach past the last.
struct Slice {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  static constexpr Slice all() { return {0, std::numeric_limits<std::uint64_t>::max()}; }

  /// A member's share of `count` elements. The first `count % members` get one more.
  static constexpr Slice share(std::uint64_t count, std::size_t members, Pe rank) {
    const auto edge = [=](Pe at) {
      return count / members * at + std::min<std::uint64_t>(count % members, at);
    };
    return {edge(rank), edge(rank + 1)};
  }

  [[nodiscard]] constexpr std::uint64_t size() const { return end - begin; }
};

/// How a value that arrives relates to the one that a member holds.
enum class Merge : std::uint8_t { before, after, replace };

/// Whether the caller waits for the result before it returns.
enum class Waiting : std::uint8_t { at_once, later };

/// One member's part in one collective. It is advanced by whichever thread polls.
class Collective {
 public:
  virtual void write(Writer& out, Slice slice) const = 0;
  virtual void merge(Reader& in, Slice slice, Merge merge) = 0;
  /// The elements, if peers may read and write them as they lie and no `merge` can fail.
  [[nodiscard]] virtual std::span<std::byte> lendable() noexcept { return {}; }
  /// Gives the result to the future, which may destroy this object.
  virtual void finish(std::exception_ptr error) noexcept = 0;

 protected:
  ~Collective() = default;
};

/// Throws Error on a PE that is no member, and for a root that is none. A bad root is refused only
/// once the other members have heard of it, so that none is left waiting.
LAMELLAR_EXPORT void check_call(Group& group, const Signature& signature);

/// Collective. Throws CollectiveMismatch if the members' calls differ, and else Error.
[[noreturn]] LAMELLAR_EXPORT void refuse(Group& group, const Signature& signature,
                                         const std::string& reason);

/// Warns if a task or handler is about to wait for a collective.
LAMELLAR_EXPORT void warn_of_blocking(Call call) noexcept;

/// For `signature.size` elements, which are reduced, scanned or broadcast in place as the call
/// says. Any call that does none of these is taken as an `all_reduce`.
LAMELLAR_EXPORT void start_elementwise(Group& group, Collective& collective,
                                       const Signature& signature, std::size_t element_size,
                                       Waiting waiting) noexcept;

/// Moves whole values, as the call says. Entries go by rank where a member gives or gets several.
LAMELLAR_EXPORT Future<std::vector<Packed>> start_exchange(Group& group, const Signature& signature,
                                                           std::vector<Packed> given);

}  // namespace lamellar::detail
