// Updates of single elements that have no future.
#include <memory>
#include <vector>

#include <lamellar/detail/containers/array_operation.hpp>

#include "lib/containers/array/array_lock.hpp"

namespace lamellar::detail {
namespace {

/// Keeps the posts until the guard that is in their way has gone.
void queue_posts(Delivery& delivery, ArrayPart& part, Posts posts, Bytes messages) {
  under_lock(part, queued_on_owner(Access::write, delivery.source, messages.size()),
             [&part, posts, kept = std::vector(messages.begin(), messages.end()),
              unfinished = std::make_shared<DeferredMessage>(delivery)] {
               try_apply(part, Access::write,
                         [&] { posts.apply(part.data, kept.data(), kept.data() + kept.size()); });
               return ready_future<void>();
             })
      .detach();
}

}  // namespace

void serve_posts(Delivery& delivery, Posts posts) {
  const std::size_t size = delivery.count_all_in_place() * posts.message_size;
  const std::byte* at = delivery.in.take(size);
  for (const std::byte* const end = at + size; at != end;) {
    const auto id = load_bytes<ObjectId>(at);
    auto& part = static_cast<ArrayPart&>(*delivery.in.pinned(id));
    if (try_apply(part, Access::write, [&] { at = posts.apply(part.data, at, end); })) continue;
    const std::byte* const first = at;
    while (at != end && load_bytes<ObjectId>(at) == id) at += posts.message_size;
    queue_posts(delivery, part, posts, {first, at});
  }
}

void prepare_guarded_post(ArrayPart& part, Pe rank) {
  check_own_guard(part, Access::write);
  LockBacklog::of(part).wait_for_room(part.team_state().world_pes[rank],
                                      priority_on_owner(Access::write));
}

}  // namespace lamellar::detail
