#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace lamellar::detail {

using Variables = std::map<std::string, std::string>;

/// What a library's settings depend on.
struct NetworkSite {
  std::size_t num_pes = 1;
  bool has_cards = false;
  /// The one card that UCX is to use, as UCX names it; empty to leave it the choice.
  std::string ucx_device;
  std::string interface{};  ///< For TCP, if UCX has no transport for that card.
};

/// The variables to set for "ucx" or "libfabric", apart from any that the user has set. The
/// libraries read them as they load, too early for any call of theirs.
Variables library_defaults(std::string_view network, const NetworkSite& site);

}  // namespace lamellar::detail
