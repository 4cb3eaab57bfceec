#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/support/codec.hpp>

// Values as strings, for what PEs tell each other before they can send messages.
namespace lamellar::detail {

template <class T>
std::string to_bytes(const T& value) {
  std::vector<Pinnable*> no_pins;
  Writer measure(no_pins);
  encode(measure, value);
  std::string bytes(measure.size(), '\0');
  Writer out(std::as_writable_bytes(std::span(bytes)));
  encode(out, value);
  return bytes;
}

template <class T>
T from_bytes(std::string_view bytes) {
  Reader in(std::as_bytes(std::span(bytes)));
  return decode<T>(in);
}

}  // namespace lamellar::detail
