// Updates of single elements that have no future.
#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <lamellar/detail/containers/element_posts.hpp>
#include <lamellar/detail/containers/grouping.hpp>

#include "lib/containers/array/array_lock.hpp"
#include "lib/containers/array/stripes.hpp"

namespace lamellar::detail {
namespace {

/// A guess at how many are for the same array as the first, which need not read them.
std::size_t count_like_first(const std::byte* at, const std::byte* end, std::size_t size) {
  const std::size_t count = static_cast<std::size_t>(end - at) / size;
  const auto is_alike = [=](std::size_t i) {
    return load_bytes<ObjectId>(at + i * size) == load_bytes<ObjectId>(at);
  };
  const std::array probes{std::size_t{1}, std::size_t{2}, count / 2, count - 1};
  return count > 2 && std::ranges::all_of(probes, is_alike) ? count : 1;
}

/// Applies those that are for the same array as the first, and gives their end.
const std::byte* apply_posts_by_stripes(ArrayPart& part, Posts posts, const std::byte* at,
                                        const std::byte* end) {
  const std::size_t size = posts.message_size;
  const auto stripe_at = [stripe_of = part.lock.finder()](const std::byte* post) {
    return stripe_of(load_bytes<std::size_t>(post + sizeof(ObjectId)));
  };
  const auto find_locks = [=](std::span<std::uint8_t> locks) {
    for (std::size_t i = 0; i < locks.size(); ++i)
      locks[i] = static_cast<std::uint8_t>(stripe_at(at + i * size));
  };
  group_by_lock({at, static_cast<std::size_t>(end - at) / size, size}, part.lock.size(),
                find_locks);
  const auto goes_on = [end, id = part.id()](const std::byte* post) {
    return post != end && load_bytes<ObjectId>(post) == id;
  };
  while (goes_on(at)) {
    const std::size_t stripe = stripe_at(at);
    const std::byte* next = at;
    while (goes_on(next) && stripe_at(next) == stripe) next += size;
    try_apply(part, Access::write, [&] { at = posts.apply(part.data, at, next); }, stripe);
  }
  return at;
}

}  // namespace

void serve_posts(Delivery& delivery, Posts posts) {
  const std::size_t size = delivery.count_all_in_place() * posts.message_size;
  const std::byte* at = delivery.in.take(size);
  for (const std::byte* const end = at + size; at != end;) {
    const auto id = load_bytes<ObjectId>(at);
    auto& part = static_cast<ArrayPart&>(*delivery.in.pinned(id));
    const std::byte* const first = at;
    if (part.lock.size() > 1) {
      const auto all_at_once = [&] {
        const NoRuntimeCalls scope(element_code);
        at = posts.apply(part.data, at, end);
      };
      lock_all_or_sort(part, count_like_first(at, end, posts.message_size), all_at_once,
                       [&] { at = apply_posts_by_stripes(part, posts, at, end); });
    } else if (!try_apply(part, Access::write, [&] { at = posts.apply(part.data, at, end); })) {
      while (at != end && load_bytes<ObjectId>(at) == id) at += posts.message_size;
      queue_posts(delivery, part, {first, at}, [&part, posts](Bytes kept) {
        try_apply(part, Access::write,
                  [&] { posts.apply(part.data, kept.data(), kept.data() + kept.size()); });
      });
    }
    part.pages.count_accesses(static_cast<std::size_t>(at - first) / posts.message_size);
  }
}

void queue_posts(Delivery& delivery, ArrayPart& part, Bytes messages,
                 std::function<void(Bytes)> apply) {
  under_lock(part, queued_on_owner(Access::write, delivery.source, messages.size()),
             [apply = std::move(apply), kept = std::vector(messages.begin(), messages.end()),
              unfinished = std::make_shared<DeferredMessage>(delivery)] {
               apply(kept);
               return ready_future<void>();
             })
      .detach();
}

void prepare_guarded_post(ArrayPart& part, Pe rank) {
  check_own_guard(part, Access::write);
  LockBacklog::of(part).wait_for_room(part.team_state().world_pes[rank],
                                      priority_on_owner(Access::write));
}

}  // namespace lamellar::detail
