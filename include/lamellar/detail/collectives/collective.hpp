#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/messaging/packed.hpp>
#include <lamellar/detail/messaging/team_state.hpp>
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
  all_to_allv,
  exchange,
  quiesce,
  for_each_line,
  for_each_record,
  for_each_row,
  for_each_edge,
  write_text,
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
  sort,
  argsort,
  unique_counts,
  array_inclusive_scan,
  array_exclusive_scan,
  save_npy,
  load_npy,
  make_matrix,
  aggregate,
  index_aggregate,
  make_sparse_matrix,
  load_mtx,
  save_mtx,
  multiply_into,
  transposed,
  make_hash_map,
  make_hash_set,
  make_bag,
  make_disjoint_set,
  size,
  clear,
  reserve,
  shrink_to_fit,
  for_each,
  parallel_for_each,
  erase_if,
  top_k,
  rebalance,
  count_sets,
  make_roles,
  make_parameter_server,
  server_for_each,
  make_checkpoint,
  checkpoint_save,
  checkpoint_restore,
  end_world,
};

LAMELLAR_EXPORT const char* name_of(Call call);

/// Whether each member gives an entry for every other.
constexpr bool is_all_to_all(Call call) {
  return call == Call::all_to_all || call == Call::all_to_allv || call == Call::exchange;
}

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
  /// Whether its steps can throw on some members and not on others. If so they end with
  /// `conclude`, and then with a round in which all hear that none has. All members must agree.
  [[nodiscard]] virtual bool may_fail_alone() const noexcept { return false; }
  virtual void conclude() {}

  /// Gives the result to the future, which may destroy this object.
  virtual void finish(std::exception_ptr error) noexcept = 0;

  /// Set while `merge` is called in the thread and the call that made it.
  bool is_with_caller = false;

 protected:
  ~Collective() = default;
};

/// Throws Error on a PE that is no member, for a root that is none, and for an all-to-all of the
/// wrong size. The last two are refused only once the other members have heard of it, so that none
/// is left waiting.
LAMELLAR_EXPORT void check_call(TeamState& team, const Signature& signature);

/// Collective. Throws CollectiveMismatch if the members' calls differ, and else Error.
[[noreturn]] LAMELLAR_EXPORT void refuse(TeamState& team, const Signature& signature,
                                         const std::string& reason);

/// Collective, in place of the call, on a member that has failed to prepare it. It does not wait,
/// and the others throw Error with the text of the exception that is being handled.
LAMELLAR_EXPORT void fail_call(TeamState& team, const Signature& signature);

/// Warns if a task or handler is about to wait for a collective.
LAMELLAR_EXPORT void warn_of_blocking(Call call) noexcept;

/// For `signature.size` elements, which are reduced, scanned or broadcast in place as the call
/// says. Any call that does none of these is taken as an `all_reduce`.
LAMELLAR_EXPORT void start_elementwise(TeamState& team, Collective& collective,
                                       const Signature& signature, std::size_t element_size,
                                       Waiting waiting) noexcept;

/// Moves whole values, as the call says. Entries go by rank where a member gives or gets several.
/// `unpack`, if there is one, gets them in place of the future, and what it throws is thrown on
/// all.
LAMELLAR_EXPORT Future<std::vector<Packed>> start_exchange(
    TeamState& team, const Signature& signature, std::vector<Packed> given,
    std::function<void(std::vector<Packed>)> unpack = nullptr);

/// A member's side of a collective that moves blocks of plain elements.
struct Blocks {
  /// One for each member in an all-to-all, and otherwise one. Only a root's is read in a broadcast
  /// or a scatter.
  std::vector<std::span<const std::byte>> given;
  std::size_t element_size;
  /// Makes the result, for blocks of these sizes in bytes, and gives where each of them goes.
  std::function<std::vector<std::span<std::byte>>(std::span<const std::uint64_t>)> allocate;
  /// No handler can reach the blocks, so they are lent even where handlers share `main`'s data.
  bool is_private = false;
};

/// Like `start_exchange`, but large blocks go in segments from where they are to where they belong.
/// A caller that waits at once lends them, and for any other they are copied first.
LAMELLAR_EXPORT Future<void> start_block_exchange(TeamState& team, const Signature& signature,
                                                  Blocks blocks, Waiting waiting);

}  // namespace lamellar::detail
