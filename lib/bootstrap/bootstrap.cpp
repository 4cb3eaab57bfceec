#include "lib/bootstrap/bootstrap.hpp"

#include <fmt/format.h>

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
  return fmt::format("{} did not arrive within {} s (LAMELLAR_STARTUP_TIMEOUT)", name_pes(missing),
                     timeout.count());
}

}  // namespace lamellar::detail
