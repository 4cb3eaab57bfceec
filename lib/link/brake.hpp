#pragma once

#include <cstdint>
#include <vector>

#include <lamellar/detail/support/function_ref.hpp>
#include <lamellar/pe.hpp>

namespace lamellar::detail {

/// A flag of the whole job, which is on while any PE applies it. The PEs form a tree, and each
/// tells a neighbour whether any PE on its own side of their edge does. Not thread-safe.
class Brake {
 public:
  Brake(Pe my_pe, std::size_t num_pes);

  [[nodiscard]] bool is_on() const noexcept { return reasons_ != 0; }

  void apply(bool on) noexcept { change(own_, on); }
  void on_word_from(Pe neighbour, bool on) noexcept;

  /// Calls `tell(neighbour, on)` for each that has not heard of the latest change.
  void spread(FunctionRef<void(Pe, bool)> tell);
  [[nodiscard]] bool has_news() const noexcept { return has_news_; }

 private:
  struct Neighbour {
    Pe pe;
    std::int64_t applications = 0;  ///< Less the releases, which may overtake them.
    bool was_told_on = false;
  };

  void change(std::int64_t& applications, bool on) noexcept;

  std::vector<Neighbour> neighbours_;
  std::int64_t own_ = 0;
  std::size_t reasons_ = 0;  // this PE, and the neighbours that say that it is on
  bool has_news_ = false;
};

}  // namespace lamellar::detail
