// A libFuzzer target for the parser of .npy headers. The unit tests also run it, on seeded input.
#include "lib/containers/npy_header.hpp"

#include <cstdlib>

#include <lamellar/error.hpp>

/// Any input is refused with an Error, or gives a header that lies within it.
bool npy_header_is_sound(std::string_view input) {
  try {
    const lamellar::detail::NpyHeader header = lamellar::detail::parse_npy_header(input);
    return header.data_offset <= input.size() && header.type.size != 0;
  } catch (const lamellar::Error&) {
    return true;
  }
}

#ifdef FUZZING
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (!npy_header_is_sound({data, size})) std::abort();
  return 0;
}
#endif
