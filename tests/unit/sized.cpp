#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <lamellar/detail/support/codec.hpp>

#include "tests/harness/property.hpp"

namespace program {

struct Packet {
  // The runtime must not take these for its own.
  friend void wire_size(const Packet&) = delete;
  friend void write_sized(std::byte*&, const Packet&) = delete;

  int number;
};

}  // namespace program

namespace lamellar::detail {
namespace {

static_assert(!PlainData<std::vector<bool>> && !PlainData<std::vector<std::string>> &&
              !PlainData<std::map<int, int>> && !PlainData<std::pair<int, const int*>>);
static_assert(Sized<Handle> && !Sized<std::pair<int, Handle>>, "an inline send would not pin it");

template <class T>
std::vector<std::byte> encoded(const T& value) {
  std::vector<Pinnable*> pins;
  Writer measure(pins);
  encode(measure, value);
  std::vector<std::byte> bytes(measure.size());
  Writer out(bytes);
  encode(out, value);
  return bytes;
}

}  // namespace

TEST_CASE("a program's own functions do not measure its types") {
  CHECK(encoded(std::vector{std::pair(program::Packet{1}, 'x')}).size() == 8 + sizeof(int) + 1);
}

TEST_CASE_TEMPLATE("plain data is measured, written and skipped as it is encoded", T, std::string,
                   std::vector<std::int16_t>, std::pair<char, std::int64_t>, std::tuple<>,
                   std::tuple<int, std::pair<std::string, char>, std::vector<std::int64_t>>) {
  const auto check = []<class Value>(const Value& value) {
    const std::vector<std::byte> expected = encoded(value);
    std::vector<std::byte> written(wire_size(value));
    RC_ASSERT(written.size() == expected.size());
    std::byte* at = written.data();
    write_sized(at, value);
    RC_ASSERT(at == written.data() + written.size());
    RC_ASSERT_FALSE(written != expected);
    Reader in(written);
    skip<Value>(in);
    RC_ASSERT(in.at == in.end);
  };
  check_property([&](const T& value) {
    check(value);
    check(std::optional<T>(value));
    check(std::pair<const std::optional<T>, T>(std::nullopt, value));
  });
  check_property([](const std::vector<T>& values) {
    const std::vector<std::byte> bytes = encoded(values);
    Reader in(bytes);
    RC_ASSERT_FALSE(decode<std::vector<T>>(in) != values);
    RC_ASSERT(in.at == in.end);
  });
}

}  // namespace lamellar::detail
