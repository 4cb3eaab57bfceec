#include "lib/bootstrap/bootstrap.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::detail {

std::vector<std::string> Bootstrap::all_gather_or_throw(FunctionRef<std::string()> make) {
  // The last byte says what the others are.
  constexpr char made = '+';
  constexpr char bad_setting = 'C';
  constexpr char failed = 'E';
  std::string own;
  try {
    own = make() + made;
  } catch (const ConfigError& error) {
    own = std::string(error.what()) + bad_setting;
  } catch (const Error& error) {
    own = std::string(error.what()) + failed;
  }
  std::vector<std::string> all = all_gather(own);
  for (Pe pe = 0; pe < all.size(); ++pe) {
    const char kind = all[pe].back();
    all[pe].pop_back();
    if (kind == made) continue;
    const std::string reason = pe == 0 ? all[pe] : fmt::format("on PE {}: {}", pe, all[pe]);
    if (kind == bad_setting) throw_on_all<ConfigError>(reason, my_pe_ == 0);
    throw_on_all<Error>(reason, my_pe_ == 0);
  }
  return all;
}

std::string describe_missing(std::span<const Pe> missing, Seconds timeout) {
  constexpr std::size_t most_named = 32;
  const auto named = missing.first(std::min(missing.size(), most_named));
  return fmt::format(
      "PE{} {}{} did not arrive within {} s (LAMELLAR_STARTUP_TIMEOUT)",
      missing.size() == 1 ? "" : "s", fmt::join(named, ", "),
      missing.size() > most_named ? fmt::format(" and {} more", missing.size() - most_named) : "",
      timeout.count());
}

}  // namespace lamellar::detail
