#include "lib/bootstrap/bootstrap.hpp"

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/support/failure.hpp"

namespace lamellar::detail {

std::vector<std::string> Bootstrap::exchange_or_throw(FunctionRef<std::string()> make,
                                                      std::span<const Pe> sources) {
  // A PE publishes its value and its error. The last byte of an error says which type it has.
  constexpr char bad_setting = 'C';
  constexpr char failed = 'E';
  const RankBlocks blocks(num_pes_);
  Request request{{{}, {}}, blocks.of_members(my_pe_, 1)};
  const std::string where = my_pe_ == 0 ? "" : fmt::format("on PE {}: ", my_pe_);
  try {
    request.values[0] = make();
  } catch (const ConfigError& error) {
    request.values[1] = where + error.what() + bad_setting;
  } catch (const Error& error) {
    request.values[1] = where + error.what() + failed;
  }
  const auto members = static_cast<std::ptrdiff_t>(request.wanted.size());
  for (const Pe source : sources) request.wanted.push_back({source, 0});
  std::vector<std::string> values = exchange(request);

  Request verdict{{}, blocks.of_leaders(0)};
  const auto first_error =
      std::find_if_not(values.begin(), values.begin() + members, std::ranges::empty);
  if (members != 0)
    verdict.values.push_back(first_error != values.begin() + members ? *first_error : "");
  for (std::string& error : exchange(verdict)) {
    if (error.empty()) continue;
    const char kind = error.back();
    error.pop_back();
    if (kind == bad_setting) throw_on_all<ConfigError>(error, my_pe_ == 0);
    throw_on_all<Error>(error, my_pe_ == 0);
  }
  values.erase(values.begin(), values.begin() + members);
  return values;
}

std::vector<std::string> Bootstrap::values_for(Pe pe, std::span<const Request> requests) {
  std::vector<std::string> values;
  for (const ValueId& id : requests[pe].wanted)
    values.push_back(requests[id.pe].values.at(id.index));
  return values;
}

std::vector<Bootstrap::ValueId> RankBlocks::of_members(Pe pe, std::size_t index) const {
  std::vector<Bootstrap::ValueId> ids;
  for (Pe member = pe; member < num_pes_ && leader_of(member) == pe; ++member)
    ids.push_back({member, index});
  return ids;
}

std::vector<Bootstrap::ValueId> RankBlocks::of_leaders(std::size_t index) const {
  std::vector<Bootstrap::ValueId> ids;
  for (Pe leader = 0; leader < num_pes_; leader += size_) ids.push_back({leader, index});
  return ids;
}

std::string describe_missing(std::span<const Pe> missing, Seconds timeout) {
  return fmt::format("{} did not arrive within {} s (LAMELLAR_STARTUP_TIMEOUT)", name_pes(missing),
                     timeout.count());
}

}  // namespace lamellar::detail
