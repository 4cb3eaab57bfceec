#include "lib/link/batch.hpp"

#include <doctest/doctest.h>

TEST_CASE("a run's header has the same bytes as words and as fields") {
  using namespace lamellar::detail;
  const CodeId handler{0x0123'4567'89ab'cdef};
  const Extent extent = Extent::of(3, 40);
  for (const TeamId team : {TeamId::world, TeamId{0xff'0000'0000'0001}}) {
    for (const RunKind kind : {RunKind::one_way, RunKind::reply, RunKind::parcel}) {
      for (const bool is_users : {false, true}) {
        const RunHeader fields{handler, team, kind, is_users, extent};
        std::array<std::byte, sizeof fields> bytes{};
        std::byte* at = bytes.data();
        RunWords::of(handler, team, kind, is_users, extent).write(at);
        CHECK(std::memcmp(bytes.data(), &fields, sizeof fields) == 0);
        CHECK((RunWords::read(bytes.data()).team() == team));
      }
    }
  }
}
