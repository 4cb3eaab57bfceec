#include "lib/containers/array/bins.hpp"

#include <algorithm>
#include <iterator>
#include <random>
#include <thread>
#include <vector>

#include <doctest/doctest.h>

#include <lamellar/detail/containers/grouping.hpp>

#include "lib/containers/array/buckets.hpp"

using namespace lamellar;
using namespace lamellar::detail;

TEST_CASE_TEMPLATE("bins give back every entry in order, and never overflow", Offset, std::uint8_t,
                   std::uint64_t) {
  using Lists = Bins<Offset, Origins::kept>;
  std::mt19937_64 random(sizeof(Offset));
  for (int trial = 0; trial < 300; ++trial) {
    const std::size_t count = 1 + random() % 70;
    const std::size_t capacity = 1 + random() % 90;
    std::vector<std::uint64_t> memory(Lists::words_for(count, capacity));
    Lists bins(count, capacity, memory.data());
    std::vector<std::vector<std::pair<std::size_t, std::uint32_t>>> given(count);
    auto taken = given;
    const auto empty = [&](std::size_t bin) {
      const Bucket bucket = bins.take(bin);
      REQUIRE(bucket.offsets.count <= capacity);
      bucket.offsets.for_each([&](std::size_t i, std::size_t offset) {
        taken[bin].emplace_back(offset, bucket.origins[i]);
      });
    };
    for (std::uint32_t origin = 0; origin < 1000;) {
      std::vector<typename Lists::Entry> entries(random() % 100);
      const std::size_t used = 1 + random() % 2 * (count - 1);
      for (auto& entry : entries) {
        const std::size_t bin = random() % used;
        const std::size_t offset = random() >> (64 - 8 * sizeof(Offset));
        given[bin].emplace_back(offset, origin);
        entry = {bin, offset, origin++};
      }
      bins.add(entries.size(), [&](std::size_t i) { return entries[i]; }, empty);
    }
    for (std::size_t bin = 0; bin < count; ++bin) empty(bin);
    REQUIRE((taken == given));
  }
}

TEST_CASE("chunks give out every position once, and in rising order to each taker") {
  for (const std::size_t count : {0U, 1U, 65'536U, 10'000'001U}) {
    Chunks chunks(count);
    std::array<std::vector<Slice>, 2> taken;
    const auto take_all = [&chunks](std::vector<Slice>& own) {
      for (Slice chunk = chunks.take(); chunk.size() != 0; chunk = chunks.take())
        own.push_back(chunk);
    };
    std::thread other(take_all, std::ref(taken[1]));
    take_all(taken[0]);
    other.join();
    std::vector<Slice> all;
    std::ranges::merge(taken[0], taken[1], std::back_inserter(all), {}, &Slice::begin,
                       &Slice::begin);
    std::size_t end = 0;
    for (const Slice chunk : all) {
      REQUIRE(chunk.begin == end);
      end = chunk.end;
    }
    CHECK(end == count);
  }
}

TEST_CASE_TEMPLATE("messages are grouped by lock, up to the first for another container", Message,
                   std::array<std::uint64_t, 2>, std::array<std::uint64_t, 3>,
                   std::array<std::uint64_t, 5>) {
  std::mt19937_64 random(sizeof(Message));
  for (const std::size_t locks : {2U, 8U, 256U}) {
    constexpr std::size_t alike = 700;
    std::vector<Message> messages(1000);
    for (Message& message : messages) {
      std::ranges::generate(message, std::ref(random));
      message[0] = &message == &messages[alike] ? 2 : 1;
    }
    std::vector<Message> expected = messages;
    auto out = expected.begin();
    for (std::size_t lock = 0; lock < locks; ++lock) {
      out = std::copy_if(messages.begin(), messages.begin() + alike, out,
                         [=](const Message& message) { return message[1] % locks == lock; });
    }
    group_by_lock({std::as_bytes(std::span(messages)).data(), messages.size(), sizeof(Message)},
                  locks, [&](std::span<std::uint8_t> found) {
                    for (std::size_t i = 0; i < found.size(); ++i)
                      found[i] = static_cast<std::uint8_t>(messages[i][1] % locks);
                  });
    CHECK((messages == expected));
  }
}

TEST_CASE("messages of any size are grouped by lock, as far as they are described") {
  std::mt19937_64 random(7);
  for (const std::size_t locks : {2U, 8U, 256U}) {
    constexpr std::size_t described = 700;
    std::vector<std::vector<std::uint8_t>> messages(1000);
    const auto joined = [&messages] {
      std::vector<std::uint8_t> all;
      for (const auto& message : messages) all.insert(all.end(), message.begin(), message.end());
      return all;
    };
    const auto lock_of = [locks](const std::vector<std::uint8_t>& message) {
      return static_cast<std::uint8_t>(message[0] % locks);
    };
    for (auto& message : messages) {
      message.resize(1 + random() % 90);
      std::ranges::generate(message, [&] { return static_cast<std::uint8_t>(random()); });
    }
    std::vector<std::uint8_t> bytes = joined();
    group_by_lock(VariedMessages{std::as_bytes(std::span(bytes)).data(), messages.size()}, locks,
                  [&](std::span<MessageAndLock> found) {
                    for (std::size_t i = 0; i < described; ++i) {
                      found[i] = {static_cast<std::uint32_t>(messages[i].size()),
                                  lock_of(messages[i])};
                    }
                    return described;
                  });
    const std::vector first(messages.begin(), messages.begin() + described);
    auto out = messages.begin();
    for (std::size_t lock = 0; lock < locks; ++lock) {
      const auto has_lock = [&](const auto& each) { return lock_of(each) == lock; };
      out = std::ranges::copy_if(first, out, has_lock).out;
    }
    CHECK((bytes == joined()));
  }
}
