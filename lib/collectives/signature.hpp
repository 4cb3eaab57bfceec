#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include <lamellar/detail/collectives/collective.hpp>

namespace lamellar::detail {

/// Begins every message of a collective. It is packed so that with a value of 8 bytes the whole
/// command still fits one cache line.
struct Step {
  static constexpr unsigned size_bits = 44;
  static constexpr unsigned root_bits = 20;
  static constexpr unsigned number_bits = 24;
  static constexpr unsigned tag_bits = 13;

  enum class Stage : std::uint8_t {
    first,
    second,
    closing,   ///< See `Collective::may_fail_alone`.
    mismatch,  ///< The collective has failed, and the text of the reason follows.
    failure,
  };

  static constexpr std::uint64_t ones(unsigned bits) { return (std::uint64_t{1} << bits) - 1; }

  Step() = default;
  Step(const Signature& signature, std::uint32_t own_number)
      : size(std::min(signature.size, ones(size_bits))),
        root(std::min<std::uint64_t>(signature.root, ones(root_bits))),
        number(own_number),
        type(signature.type),
        call(signature.call) {}

  [[nodiscard]] Step with_tag(std::uint32_t own_tag) const {
    Step step = *this;
    step.tag = own_tag;
    return step;
  }

  [[nodiscard]] bool agrees_with(const Step& other) const {
    return size == other.size && root == other.root && type == other.type && call == other.call;
  }

  std::uint64_t size : size_bits = 0;
  std::uint64_t root : root_bits = 0;
  std::uint64_t number : number_bits = 0;
  std::uint64_t tag : tag_bits = 0;
  std::uint64_t type : 16 = 0;
  Stage stage : 3 = Stage::first;
  Call call : 8 = Call::barrier;
};
static_assert(sizeof(Step) == 16);

/// Says how the calls of two members differ.
std::string describe_mismatch(Pe first_rank, Step first, Pe second_rank, Step second);

}  // namespace lamellar::detail
