#pragma once

#include <cstdlib>
#include <string_view>

// What libFuzzer runs, chosen by -DFUZZ_TARGET=NAME. The unit tests run them on seeded input.

/// The store's parser accepts the same requests however the bytes arrive, and only those sent.
bool kvs_parser_is_sound(std::string_view input);

/// Any input is refused with an Error, or gives a header that lies within it.
bool npy_header_is_sound(std::string_view input);

/// Any input is refused with an Error, or gives a manifest that reads back as it is written.
bool manifest_is_sound(std::string_view input);

/// Blocks of records are refused with an Error, or are the same for any number of readers.
bool records_are_sound(std::string_view input);

/// A table, an edge list or a matrix is refused with an Error, or has the same rows however it is
/// cut.
bool tables_are_sound(std::string_view input);

#ifdef FUZZ_TARGET
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (!FUZZ_TARGET({data, size})) std::abort();
  return 0;
}
#endif
