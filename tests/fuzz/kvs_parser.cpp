#include <cstdlib>
#include <string>
#include <string_view>

#include <lamellar/error.hpp>

#include "lib/bootstrap/kvs/protocol.hpp"
#include "tests/fuzz/targets.hpp"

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

bool kvs_parser_is_sound(std::string_view input) {
  const std::string accepted = reparse(input, input.size());
  return input.starts_with(accepted) && reparse(input, 1 + input.size() % 7) == accepted;
}
