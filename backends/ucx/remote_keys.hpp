#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "backends/ucx/ucx.hpp"

namespace lamellar::detail::ucx {

/// Unpacks each key of each peer once. An entry for memory that has been freed does no harm: if the
/// peer ever gives the same bytes again, they unpack to the same key.
class RemoteKeys {
 public:
  /// It lasts while an operation holds it.
  using Key = std::shared_ptr<ucp_rkey>;

  Key unpack(ucp_ep_h endpoint, std::string_view packed) {
    name_.assign(reinterpret_cast<const char*>(&endpoint), sizeof(void*)).append(packed);
    if (const auto known = keys_.find(name_); known != keys_.end()) return known->second;
    // Nobody says when a key goes out of use. Those that have not are soon back.
    if (keys_.size() == most_keys) keys_.clear();
    ucp_rkey_h key = nullptr;
    check(ucp_ep_rkey_unpack(endpoint, packed.data(), &key), "unpack a memory key");
    return keys_[name_] = Key(key, ucp_rkey_destroy);
  }

 private:
  static constexpr std::size_t most_keys = 16384;

  std::unordered_map<std::string, Key> keys_;  // by endpoint and packed key
  std::string name_;
};

}  // namespace lamellar::detail::ucx
