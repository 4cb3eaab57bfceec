#include <string_view>
#include <typeinfo>

#include <fmt/format.h>

#include <lamellar/detail/executor/future_state.hpp>
#include <lamellar/error.hpp>

#include "executor/stall_watch.hpp"

namespace lamellar::detail {

void rethrow_at(const std::exception_ptr& error, Where where) {
  try {
    std::rethrow_exception(error);
  } catch (const CollectiveMismatch& mismatch) {
    constexpr std::string_view lead = "; this PE is at ";
    const WaitSite site("", where);
    const Where place = describe_wait(&site).where;
    const std::string_view text = mismatch.what();
    if (place.line() == 0 || typeid(mismatch) != typeid(CollectiveMismatch) ||
        text.find(lead) != std::string_view::npos) {
      throw;
    }
    throw CollectiveMismatch(fmt::format("{}{}{}:{}", text, lead, place.file_name(), place.line()));
  }
}

}  // namespace lamellar::detail
