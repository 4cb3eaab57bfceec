#include "backends/libfabric/endpoint.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <fmt/format.h>

namespace lamellar::detail::fabric {
namespace {

/// Calls a function that gives a new object through a pointer.
template <class Object, class Open>
void open_into(Owned<Object>& owner, std::string_view action, Open open) {
  Object* object = nullptr;
  check(open(&object), action);
  owner.reset(object);
}

void touch_pages(std::span<std::byte> bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const volatile std::byte* const data = bytes.data();
  for (std::size_t at = 0; at < bytes.size() + page; at += page) {
    [[maybe_unused]] const std::byte read = data[std::min(at, bytes.size() - 1)];
  }
}

}  // namespace

Endpoint::Endpoint(const NetworkOptions& options, std::size_t completions)
    : info_(choose_provider(options)), traits_(traits_of(info_->fabric_attr->prov_name)) {
  const std::string opening = "open " + describe(*info_);
  open_into(fabric_, opening,
            [&](auto made) { return fi_fabric(info_->fabric_attr, made, nullptr); });
  open_into(domain_, opening,
            [&](auto made) { return fi_domain(fabric_.get(), info_.get(), made, nullptr); });
  open_queue(completions);
  fi_av_attr peers{};
  peers.type = info_->domain_attr->av_type;
  peers.count = options.num_pes;
  open_into(peers_, opening,
            [&](auto made) { return fi_av_open(domain_.get(), &peers, made, nullptr); });
  // Each operation that needs more than the provider's usual completion asks for it.
  info_->tx_attr->op_flags = 0;
  open_into(endpoint_, opening,
            [&](auto made) { return fi_endpoint(domain_.get(), info_.get(), made, nullptr); });
  check(fi_ep_bind(get(), &queue_->fid, FI_TRANSMIT | FI_RECV), opening);
  check(fi_ep_bind(get(), &peers_->fid, 0), opening);
  check(fi_enable(get()), opening);
}

void Endpoint::open_queue(std::size_t completions) {
  fi_cq_attr attributes{};
  attributes.size = completions;
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.wait_obj = FI_WAIT_FD;
  fid_cq* queue = nullptr;
  if (traits_.wakes_sleeper && fi_cq_open(domain_.get(), &attributes, &queue, nullptr) == 0) {
    queue_.reset(queue);
    if (fi_control(&queue->fid, FI_GETWAIT, &descriptor_) != 0) descriptor_ = -1;
    return;
  }
  attributes.wait_obj = FI_WAIT_NONE;
  open_into(queue_, "open a completion queue",
            [&](auto made) { return fi_cq_open(domain_.get(), &attributes, made, nullptr); });
}

int Endpoint::try_wait() const {
  fid* queue = &queue_->fid;
  return descriptor_ < 0 ? -FI_ENOSYS : fi_trywait(fabric_.get(), &queue, 1);
}

std::string Endpoint::address() const {
  std::string address(FI_NAME_MAX, '\0');
  std::size_t size = address.size();
  int result = fi_getname(&endpoint_->fid, address.data(), &size);
  address.resize(size);
  if (result == -FI_ETOOSMALL) result = fi_getname(&endpoint_->fid, address.data(), &size);
  check(result, "give its address");
  return address;
}

fi_addr_t Endpoint::add_peer(const std::string& address, Pe pe) const {
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  const int added = fi_av_insert(peers_.get(), address.data(), 1, &peer, 0, nullptr);
  check(added == 0 ? -FI_EADDRNOTAVAIL : added,
        fmt::format("reach PE {} from {}", pe, describe(*info_)));
  return peer;
}

Endpoint::Region::Region(Endpoint& endpoint, std::span<std::byte> bytes, std::uint64_t access)
    : endpoint_(endpoint) {
  const fi_domain_attr& domain = *endpoint.info().domain_attr;
  base_ =
      (domain.mr_mode & FI_MR_VIRT_ADDR) != 0 ? reinterpret_cast<std::uintptr_t>(bytes.data()) : 0;
  if ((domain.mr_mode & FI_MR_ALLOCATED) != 0) touch_pages(bytes);

  // With FI_MR_PROV_KEY the provider ignores the key that is asked for. Otherwise keys wrap round
  // at its size, and one that is still in use is passed over.
  const std::size_t key_bits = 8 * domain.mr_key_size;
  const std::uint64_t key_mask =
      key_bits == 0 || key_bits >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << key_bits) - 1;
  constexpr int most_tries = 1 << 16;
  fid_mr* region = nullptr;
  int result = -FI_ENOKEY;
  for (int tries = 0; result == -FI_ENOKEY && tries < most_tries; ++tries) {
    result = fi_mr_reg(endpoint.domain_.get(), bytes.data(), bytes.size(), access, 0,
                       ++endpoint.keys_given_ & key_mask, 0, &region, nullptr);
  }
  if (result != 0) {
    throw_unregistered(("libfabric's " + describe(endpoint.info())).c_str(), bytes.size(),
                       fi_strerror(-result));
  }
  region_.reset(region);

  if ((domain.mr_mode & FI_MR_ENDPOINT) != 0) {
    check(fi_mr_bind(region, &endpoint.get()->fid, 0), "bind memory to its endpoint");
    check(fi_mr_enable(region), "enable registered memory");
  }
}

Endpoint::Region::~Region() {
  fid_mr* const region = region_.release();
  if (fi_close(&region->fid) != -FI_EBUSY) return;
  const std::scoped_lock lock(endpoint_.busy_regions_mutex_);
  endpoint_.busy_regions_.emplace_back(region);
}

}  // namespace lamellar::detail::fabric
