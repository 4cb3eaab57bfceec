// The cold paths of the inline code that writes and reads messages.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <lamellar/detail/support/convert.hpp>
#include <lamellar/detail/support/wire.hpp>
#include <lamellar/error.hpp>

namespace lamellar::detail {

void Writer::throw_unsteady() {
  throw Error(
      "a value changed size while it was being sent: `serialize` must write the same each time, "
      "and no other thread may change an argument during the call");
}

Pinnable* Reader::search_pins(ObjectId id) const {
  if (id == ObjectId{}) return nullptr;
  const auto pin = std::ranges::lower_bound(pins, id, {}, &Pin::id);
  if (pin == pins.end() || pin->id != id) throw_overrun();
  return pin->object;
}

void Reader::throw_overrun() {
  throw Error(
      "a message does not hold what its reader expects: `serialize` must read what it wrote");
}

void throw_does_not_fit(long double value, long double least, long double most) {
  const bool is_whole = std::trunc(value) == value;
  throw Error(
      fmt::format("the value {:.{}g} does not fit its parameter, which holds {}{:.0f} to {:.0f}",
                  value, is_whole ? 20 : 15, is_whole ? "" : "the integers ", least, most));
}

}  // namespace lamellar::detail
