// A libFuzzer target for the store's request parser; docs/architecture.md has the command. The unit
// tests also drive it, with seeded input.
#include <cstdlib>
#include <string>
#include <string_view>

#include <lamellar/error.hpp>

#include "lib/bootstrap/kvs/protocol.hpp"

namespace {

using namespace lamellar::detail::kvs;

/// The requests that the bytes hold, written out again, when they arrive `step` at a time.
std::string reparse(std::string_view bytes, std::size_t step) {
  RequestParser parser;
  std::string accepted;
  try {
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, std::min(step, parser.wanted()));
      if (piece.empty()) std::abort();
      bytes.remove_prefix(piece.size());
      const std::optional<Request> request = parser.feed(piece);
      if (!request) continue;
      if ((request->verb == Verb::hello) != accepted.empty()) std::abort();
      if (request->key.size() > most_key_bytes || request->value.size() > most_value_bytes)
        std::abort();
      accepted += request_head(request->verb, request->key.size(), request->value.size(),
                               request->wait_ms) +
                  request->key + request->value;
    }
  } catch (const lamellar::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is an answer
  }
  return accepted;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view bytes(data, size);
  const std::string accepted = reparse(bytes, size);
  if (!bytes.starts_with(accepted) || reparse(bytes, 1 + size % 7) != accepted) std::abort();
  return 0;
}
