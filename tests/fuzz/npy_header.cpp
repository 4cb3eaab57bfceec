#include "lib/io/npy_header.hpp"

#include <lamellar/error.hpp>

#include "tests/fuzz/targets.hpp"

bool npy_header_is_sound(std::string_view input) {
  try {
    const lamellar::detail::NpyHeader header = lamellar::detail::parse_npy_header(input);
    return header.data_offset <= input.size() && header.type.size != 0;
  } catch (const lamellar::Error&) {
    return true;
  }
}
