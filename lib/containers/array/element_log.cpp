// Floods of posts, from a thread's log to buckets and from those to their owner's elements.
#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>

#include <lamellar/detail/containers/element_posts.hpp>

#include "lib/containers/array/array_lock.hpp"
#include "lib/containers/array/bucket_message.hpp"
#include "lib/containers/array/buckets.hpp"
#include "lib/containers/array/stripes.hpp"
#include "lib/containers/grouping.hpp"
#include "lib/messaging/messenger.hpp"

namespace lamellar::detail {
namespace {

using PostOffset = std::uint32_t;

/// Followed by the offsets and the operands.
struct PostsHead {
  [[nodiscard]] std::size_t operand_bytes(std::size_t operand_size) const noexcept {
    return detail::operand_bytes(operand_size, has_operand_each != 0, count);
  }

  ObjectId array;
  std::uint32_t count;
  std::uint32_t has_operand_each;
};

struct PostsMessage {
  PostsMessage(Reader& in, std::size_t operand_size)
      : head(decode<PostsHead>(in)), part(static_cast<ArrayPart&>(*in.pinned(head.array))) {
    const std::size_t size = head.count * sizeof(PostOffset) + head.operand_bytes(operand_size);
    body = {in.take(size), size};
  }

  /// With those bytes for its body.
  [[nodiscard]] Work work(const std::byte* bytes) const noexcept {
    return {part.data,
            {bytes, head.count, sizeof(PostOffset)},
            bytes + head.count * sizeof(PostOffset),
            nullptr,
            nullptr};
  }

  PostsHead head;
  ArrayPart& part;
  Bytes body;
};

template <Origins Kept>
void bucket_posts(ArrayPart& part, IndexBlock indices, FunctionRef<void(const Bucket&)> deliver) {
  const std::size_t count = indices.size();
  constexpr std::size_t least_capacity = 32;
  Chunks chunks(count);
  const Turn turn{
      .chunks = chunks,
      .capacity = std::min(count, 2 * count / part.layout.members() + least_capacity),
      .uses_simd = count >= SimdPartitioner::capacity && SimdPartitioner::suits(part.layout)};
  Buckets<PostOffset, Kept>({part, {0, part.layout.size()}}, turn, deliver)
      .for_each_bucket(indices);
}

}  // namespace

void ElementLog::try_open(ArrayPart& part, const Handler& handler, std::size_t operand_size) {
  const TeamState& team = part.team_state();
  const auto& messenger = team.attribute<Messenger>();
  const std::size_t room =
      messenger.channel().budget().logs / LogCursors::most / messenger.executor().options().workers;
  // A bucket of under 16 posts would cost as much as their messages.
  const std::size_t least = std::max(16 * team.size, SimdPartitioner::capacity);
  const std::size_t length =
      std::min(std::max<std::size_t>(least, 4096), room / (sizeof(std::uint64_t) + operand_size));
  if (length < least || part.layout.largest_part() > std::numeric_limits<PostOffset>::max()) return;
  open(std::make_shared<ElementLog>(part, handler, operand_size, length), handler);
}

ElementLog::ElementLog(ArrayPart& part, const Handler& handler, std::size_t operand_size,
                       std::size_t length)
    : UpdateLog(part.team_state(), part, length, Leaves::promptly),
      indices_(std::make_unique_for_overwrite<std::uint64_t[]>(length)),
      operands_(std::make_unique_for_overwrite<std::byte[]>(length * operand_size)),
      part_(part),
      bucket_handler_(handler),
      operand_size_(operand_size) {}

// This PE's own bucket is sent too, as a visitor that holds the part's lock may be the caller.
void ElementLog::send_all(std::size_t first, std::size_t end) {
  if (first == end) return;
  const IndexBlock indices(indices_.get() + first, end - first);
  const std::byte* const operands = operands_.get() + first * operand_size_;
  const bool has_operand_each =
      std::memcmp(operands, operands + operand_size_, (indices.size() - 1) * operand_size_) != 0;
  const auto send_bucket = [&](const Bucket& bucket) {
    const PostsHead head{part_.id(), static_cast<std::uint32_t>(bucket.offsets.count),
                         has_operand_each ? 1U : 0U};
    send_payload(team_state_, team_state_.member(bucket.owner), bucket_handler_, [&](Writer& out) {
      out.pin(part_);
      encode(out, head);
      write_bucket(out, bucket, {operands, operand_size_}, has_operand_each);
    });
  };
  (has_operand_each ? bucket_posts<Origins::kept> : bucket_posts<Origins::dropped>)(part_, indices,
                                                                                    send_bucket);
}

void serve_post_buckets(Delivery& delivery, const Operation& shared, const Operation& each) {
  while (delivery.more()) {
    const PostsMessage posts(delivery.in, shared.operand_size);
    delivery.count_in_place();
    const Operation& operation = posts.head.has_operand_each != 0 ? each : shared;
    if (try_apply(posts.part, operation, posts.work(posts.body.data()))) continue;
    queue_posts(delivery, posts.part, posts.body, [posts, &operation](Bytes kept) {
      try_apply(posts.part, operation, posts.work(kept.data()));
    });
  }
}

VisitBucket::VisitBucket(Reader& in, std::size_t operand_size) {
  const PostsMessage posts(in, operand_size);
  const Work work = posts.work(posts.body.data());
  part = &posts.part;
  count = posts.head.count;
  operand_step = posts.head.has_operand_each != 0 ? operand_size : 0;
  part->pages.count_accesses(count);
  offsets.resize(count + padding);
  operands.assign(work.operands, work.operands + posts.head.operand_bytes(operand_size));
  if (part->lock.size() == 1) {
    std::memcpy(offsets.data(), work.offsets.data, count * sizeof(PostOffset));
    return;
  }
  std::vector<std::uint8_t> locks(count);
  work.offsets.for_each<PostOffset>(
      [at = locks.data(), stripe_of = part->lock.finder()](std::size_t i, std::size_t offset) {
        at[i] = static_cast<std::uint8_t>(stripe_of(offset));
      });
  std::vector<std::uint32_t> places(count);
  place_by_lock(locks, part->lock.size(), places);
  work.offsets.for_each<PostOffset>([&](std::size_t i, std::size_t offset) {
    offsets[places[i]] = static_cast<PostOffset>(offset);
  });
  if (operand_step == 0) return;
  copy_values(places, count, operand_size,
              [from = work.operands, to = operands.data()](std::size_t in_bucket, std::size_t place,
                                                           std::size_t bytes) {
                std::memcpy(to + place, from + in_bucket, bytes);
              });
}

}  // namespace lamellar::detail
