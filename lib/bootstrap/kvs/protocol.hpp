#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The store's protocol. A client sends one request at a time, `hello` first, and reads its answer.
// Numbers take four bytes, least significant first.
//
//     request: verb (one byte), key size, value size, milliseconds to wait, key, value
//     answer:  status (one byte), size, bytes
namespace lamellar::detail::kvs {

inline constexpr std::size_t most_key_bytes = 1024;
inline constexpr std::size_t most_value_bytes = std::size_t{64} << 20;

enum class Verb : char {
  hello = 'H',  ///< The key is the token.
  set = 'S',
  get = 'G',
  take = 'T',  ///< A get that also removes the key.
  link = 'L',  ///< Hands the connection over to the server's owner, under the key as its name.
};

enum class Status : char {
  ok = 'K',
  absent = 'A',
  refused = 'R',  ///< The bytes are the reason, and the connection closes.
};

struct Request {
  Verb verb = Verb::hello;
  std::string key;
  std::string value;
  std::uint32_t wait_ms = 0;
};

inline constexpr std::size_t request_head_size = 13;
inline constexpr std::size_t answer_head_size = 5;

/// Throws Error for a key or a value over its limit.
std::string request_head(Verb verb, std::size_t key_size, std::size_t value_size,
                         std::uint32_t wait_ms);
std::string answer_head(Status status, std::size_t size);
std::uint32_t read_number(std::string_view bytes);

/// Reads the requests of one connection from bytes that nobody has vouched for. It refuses a bad
/// one as soon as its head is in, and takes no more memory than the bytes that it has been given.
class RequestParser {
 public:
  /// How many bytes complete the next part of a request; at least one.
  [[nodiscard]] std::size_t wanted() const noexcept;

  /// Takes at most `wanted()` bytes, and gives the request that they complete. Throws Error, after
  /// which it must not be used.
  std::optional<Request> feed(std::string_view bytes);

 private:
  void read_head();

  std::string head_;
  Request request_;
  std::size_t key_size_ = 0;
  std::size_t value_size_ = 0;
  bool greeted_ = false;
};

}  // namespace lamellar::detail::kvs
