#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include <cereal/cereal.hpp>

#include <lamellar/detail/support/wire.hpp>

// The archives that a user's `serialize` is given. cereal finds and calls that function; the
// members that it lists come back to the runtime's codec, so they follow the same rules as a
// handler's arguments and need none of cereal's type headers.
namespace lamellar::detail {

template <class T>
void encode(Writer& out, const T& value);
template <class T>
void decode_into(Reader& in, T& value);

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_instance<Template<Args...>, Template> = true;

/// What cereal's macros and helpers put around a member.
template <class T>
concept CerealWrapper =
    is_instance<T, cereal::NameValuePair> || is_instance<T, cereal::SizeTag> ||
    is_instance<T, cereal::BinaryData> || is_instance<T, cereal::MapItem> ||
    is_instance<T, cereal::base_class> || is_instance<T, cereal::virtual_base_class>;

class OutputArchive : public cereal::OutputArchive<OutputArchive, cereal::AllowEmptyClassElision> {
  using Base = cereal::OutputArchive<OutputArchive, cereal::AllowEmptyClassElision>;

 public:
  explicit OutputArchive(Writer& out) : Base(this), out_(out) {}

  template <class... Members>
  OutputArchive& operator()(Members&&... members) {
    (write(std::forward<Members>(members)), ...);
    return *this;
  }
  template <class Member>
  OutputArchive& operator&(Member&& member) {
    return (*this)(std::forward<Member>(member));
  }
  template <class Member>
  OutputArchive& operator<<(Member&& member) {
    return (*this)(std::forward<Member>(member));
  }

  template <class T>
  void call_cereal(T&& value) {
    Base::operator()(std::forward<T>(value));
  }
  [[nodiscard]] Writer& writer() const noexcept { return out_; }

 private:
  template <class Member>
  void write(Member&& member);

  Writer& out_;
};

class InputArchive : public cereal::InputArchive<InputArchive, cereal::AllowEmptyClassElision> {
  using Base = cereal::InputArchive<InputArchive, cereal::AllowEmptyClassElision>;

 public:
  explicit InputArchive(Reader& in) : Base(this), in_(in) {}

  template <class... Members>
  InputArchive& operator()(Members&&... members) {
    (read(std::forward<Members>(members)), ...);
    return *this;
  }
  template <class Member>
  InputArchive& operator&(Member&& member) {
    return (*this)(std::forward<Member>(member));
  }
  template <class Member>
  InputArchive& operator>>(Member&& member) {
    return (*this)(std::forward<Member>(member));
  }

  template <class T>
  void call_cereal(T&& value) {
    Base::operator()(std::forward<T>(value));
  }
  [[nodiscard]] Reader& reader() const noexcept { return in_; }

 private:
  template <class Member>
  void read(Member&& member);

  Reader& in_;
};

// What cereal asks of every archive.
// NOLINTBEGIN(readability-identifier-naming)

template <class T>
  requires std::is_arithmetic_v<T>
void save(OutputArchive& archive, const T& value) {
  archive.writer().write(&value, sizeof value);
}
template <class T>
  requires std::is_arithmetic_v<T>
void load(InputArchive& archive, T& value) {
  archive.reader().read(&value, sizeof value);
}

template <class T>
void save(OutputArchive& archive, const cereal::BinaryData<T>& binary) {
  archive.writer().write(binary.data, binary.size);
}
template <class T>
void load(InputArchive& archive, cereal::BinaryData<T>& binary) {
  archive.reader().read(binary.data, binary.size);
}

template <class Archive>
concept OwnArchive = std::same_as<Archive, OutputArchive> || std::same_as<Archive, InputArchive>;

template <OwnArchive Archive, class T>
void serialize(Archive& archive, cereal::NameValuePair<T>& named) {
  archive(named.value);
}
template <OwnArchive Archive, class T>
void serialize(Archive& archive, cereal::SizeTag<T>& tag) {
  archive(tag.size);
}

// NOLINTEND(readability-identifier-naming)

}  // namespace lamellar::detail

CEREAL_SETUP_ARCHIVE_TRAITS(lamellar::detail::InputArchive, lamellar::detail::OutputArchive)
