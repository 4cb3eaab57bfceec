#include "lib/bootstrap/kvs/protocol.hpp"

#include <utility>

#include <fmt/format.h>

#include <lamellar/error.hpp>

namespace lamellar::detail::kvs {
namespace {

constexpr std::size_t number_size = 4;

void append_number(std::string& bytes, std::size_t number) {
  for (std::size_t i = 0; i < number_size; ++i) bytes += static_cast<char>(number >> (8 * i));
}

void check_sizes(std::size_t key_size, std::size_t value_size) {
  if (key_size > most_key_bytes) {
    throw Error(fmt::format("a key of {} bytes is over the store's limit of 1 KiB", key_size));
  }
  if (value_size > most_value_bytes) {
    throw Error(fmt::format("a value of {} bytes is over the store's limit of 64 MiB", value_size));
  }
}

}  // namespace

std::uint32_t read_number(std::string_view bytes) {
  std::uint32_t number = 0;
  for (std::size_t i = 0; i < number_size; ++i)
    number |= std::uint32_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return number;
}

std::string request_head(Verb verb, std::size_t key_size, std::size_t value_size,
                         std::uint32_t wait_ms) {
  check_sizes(key_size, value_size);
  std::string head(1, static_cast<char>(verb));
  for (const std::size_t number : {key_size, value_size, std::size_t{wait_ms}})
    append_number(head, number);
  return head;
}

std::string answer_head(Status status, std::size_t size) {
  std::string head(1, static_cast<char>(status));
  append_number(head, size);
  return head;
}

std::size_t RequestParser::wanted() const noexcept {
  if (head_.size() < request_head_size) return request_head_size - head_.size();
  if (request_.key.size() < key_size_) return key_size_ - request_.key.size();
  return value_size_ - request_.value.size();
}

std::optional<Request> RequestParser::feed(std::string_view bytes) {
  if (head_.size() < request_head_size) {
    head_ += bytes;
    if (head_.size() == request_head_size) read_head();
  } else {
    (request_.key.size() < key_size_ ? request_.key : request_.value) += bytes;
  }
  if (wanted() != 0) return std::nullopt;
  head_.clear();
  return std::exchange(request_, {});
}

void RequestParser::read_head() {
  const std::string_view numbers = std::string_view(head_).substr(1);
  const auto verb = static_cast<Verb>(head_.front());
  const bool known =
      verb == Verb::set || verb == Verb::get || verb == Verb::take || verb == Verb::link;
  if (std::exchange(greeted_, true) ? !known : verb != Verb::hello)
    throw Error("that is not a request of this store");
  request_.verb = verb;
  key_size_ = read_number(numbers);
  value_size_ = read_number(numbers.substr(number_size));
  request_.wait_ms = read_number(numbers.substr(2 * number_size));
  check_sizes(key_size_, value_size_);
  if (value_size_ != 0 && verb != Verb::set) throw Error("only a set has a value");
}

}  // namespace lamellar::detail::kvs
