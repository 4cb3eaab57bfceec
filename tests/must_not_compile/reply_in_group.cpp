// a member of a message group cannot use reply_with
#include <lamellar/lamellar.hpp>

void send(lamellar::AmGroup& group) {
  group.add_am_pe(0, [] { return lamellar::reply_with([] {}); });
}
