#include "lib/io/npy_header.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <lamellar/error.hpp>

#include "lib/support/log.hpp"

namespace lamellar::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr char own_order = std::endian::native == std::endian::little ? '<' : '>';

/// A comment after the dictionary, which NumPy passes over.
constexpr std::string_view digits_comment = "# significand bits:";

/// Reads the few Python literals that a header holds.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail();
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : (fail(), '\0');
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end);
  }

  bool boolean() { return take("True") || (expect("False"), false); }

  std::uint64_t number() {
    take("");
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) fail();
    rest_ = {end, rest_.end()};
    take("L");  // from Python 2
    return value;
  }

  /// Calls `item` for each one up to the closing bracket.
  template <class Item>
  void list(std::string_view open, std::string_view close, Item item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  [[noreturn]] void fail() const {
    throw Error("its header is not valid at " + in_quotes(rest_.substr(0, 30)));
  }

 private:
  std::string_view rest_;
};

void read_type(Literals& text, NpyHeader& header) {
  if (text.take("["))
    throw Error("its elements are records, which cannot be loaded; save each field as an array");
  const std::string_view given = text.string();
  std::string_view name = given;
  if (!name.empty() && std::string_view("<>|=").find(name.front()) != std::string_view::npos) {
    header.swapped = (name.front() == '<' || name.front() == '>') && name.front() != own_order;
    name.remove_prefix(1);
  }
  const bool known =
      !name.empty() && std::string_view("biufcV").find(name.front()) != std::string_view::npos;
  if (!known || std::from_chars(name.begin() + 1, name.end(), header.type.size).ptr != name.end() ||
      header.type.size == 0) {
    throw Error(
        fmt::format("its elements are of the type {}, which is not a number", in_quotes(given)));
  }
  header.type.kind = name.front();
}

}  // namespace

NpyHeader parse_npy_header(std::string_view start) {
  if (start.starts_with("PK"))
    throw Error("it is a .npz archive; unzip it, and load one of the .npy files inside");
  if (!start.starts_with(magic.substr(0, start.size())) || start.empty())
    throw Error("it is not a .npy file");
  const auto byte = [start](std::size_t at) -> std::uint64_t {
    if (at >= start.size()) throw Error("it is cut off within its header");
    return static_cast<unsigned char>(start[at]);
  };
  const std::uint64_t version = byte(magic.size());
  if (version < 1 || version > 3)
    throw Error(fmt::format("its format has version {}, and only 1 to 3 are known", version));
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::size_t text_offset = magic.size() + 2 + length_bytes;
  std::uint64_t length = 0;
  for (std::size_t at = text_offset; at-- > text_offset - length_bytes;)
    length = length << 8 | byte(at);

  NpyHeader header;
  header.data_offset = text_offset + length;
  if (header.data_offset > npy_header_limit) {
    throw Error(fmt::format("its header claims {} bytes, and the limit is {}", header.data_offset,
                            npy_header_limit));
  }
  byte(header.data_offset - 1);
  Literals text(start.substr(text_offset, length));
  std::set<std::string_view> keys;
  text.list("{", "}", [&] {
    const std::string_view key = text.string();
    text.expect(":");
    if (!keys.insert(key).second) text.fail();
    if (key == "descr") return read_type(text, header);
    if (key == "shape") return text.list("(", ")", [&] { header.shape.push_back(text.number()); });
    if (key != "fortran_order") text.fail();
    header.fortran_order = text.boolean();
  });
  if (keys.size() != 3) throw Error("its header lacks one of descr, fortran_order and shape");
  if (text.take(digits_comment)) header.long_double_digits = text.number();
  return header;
}

std::string format_npy_header(NpyType type, const std::vector<std::uint64_t>& shape) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t text_offset = magic.size() + 4;
  std::string text = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 type.size == 1 || type.kind == 'V' ? '|' : own_order, type.kind,
                                 type.size, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  if (is_long_double(type))
    text += fmt::format(" {} {}", digits_comment, std::numeric_limits<long double>::digits);
  text.append(alignment - 1 - (text_offset + text.size()) % alignment, ' ').push_back('\n');
  return std::string(magic) + std::string{'\1', '\0', static_cast<char>(text.size()), '\0'} + text;
}

std::string name_of(NpyType type) {
  if (type.kind == 'b' && type.size == 1) return "bool";
  const char* const family = type.kind == 'i'   ? "int"
                             : type.kind == 'u' ? "uint"
                             : type.kind == 'f' ? "float"
                             : type.kind == 'c' ? "complex"
                                                : "void";
  return fmt::format("{}{}", family, 8 * type.size);
}

}  // namespace lamellar::detail
