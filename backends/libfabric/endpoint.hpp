#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/libfabric/provider.hpp"

namespace lamellar::detail::fabric {

struct Close {
  void operator()(auto* object) const noexcept { fi_close(&object->fid); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Close>;

/// A reliable-datagram endpoint with all that it is bound to, on the provider's terms.
class Endpoint {
 public:
  /// Memory that the provider can reach, while this lives. Any thread may make or destroy one.
  class Region {
   public:
    Region(Endpoint& endpoint, std::span<std::byte> bytes, std::uint64_t access);
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    ~Region();

    [[nodiscard]] void* descriptor() const noexcept { return fi_mr_desc(region_.get()); }
    [[nodiscard]] std::uint64_t key() const noexcept { return fi_mr_key(region_.get()); }
    /// What a peer calls the first byte.
    [[nodiscard]] std::uint64_t base() const noexcept { return base_; }

   private:
    Endpoint& endpoint_;
    Owned<fid_mr> region_;
    std::uint64_t base_;
  };

  /// `completions` is the most operations that will be under way at once.
  Endpoint(const NetworkOptions& options, std::size_t completions);

  [[nodiscard]] const fi_info& info() const noexcept { return *info_; }
  [[nodiscard]] const Traits& traits() const noexcept { return traits_; }
  [[nodiscard]] fid_ep* get() const noexcept { return endpoint_.get(); }
  [[nodiscard]] fid_cq* queue() const noexcept { return queue_.get(); }

  [[nodiscard]] std::string address() const;
  [[nodiscard]] fi_addr_t add_peer(const std::string& address, Pe pe) const;

  /// -1 where the provider has none to sleep on.
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

  /// libfabric's answer to whether the descriptor will announce the next event.
  [[nodiscard]] int try_wait() const;

 private:
  void open_queue(std::size_t completions);

  Info info_;
  Traits traits_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_cq> queue_;
  Owned<fid_av> peers_;
  std::mutex busy_regions_mutex_;
  std::vector<Owned<fid_mr>>
      busy_regions_;  // that the provider would not close before the endpoint
  Owned<fid_ep> endpoint_;
  int descriptor_ = -1;
  std::atomic<std::uint64_t> keys_given_{0};
};

}  // namespace lamellar::detail::fabric
