// What UCX allows with no runtime at all: one thread that polls, and no queue, check or header. MPI
// starts the two ranks and swaps their addresses. It prints "name value unit", as the kernels do.
#include <ucp/api/ucp.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "backends/library_defaults.hpp"
#include "benchmarks/mpi_measure.hpp"

namespace {

using namespace bench;

ucp_worker_h worker = nullptr;
ucp_ep_h peer = nullptr;
std::uint64_t unread = 0;
constexpr ucp_request_param_t defaults{};

void check(ucs_status_t status) { require(status == UCS_OK, ucs_status_string(status)); }

void wait_for(ucs_status_ptr_t request) {
  if (!UCS_PTR_IS_PTR(request)) return check(UCS_PTR_STATUS(request));
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  check(ucp_request_check_status(request));
  ucp_request_free(request);
}

void connect_ranks() {
  // UCX has read the runtime's other settings as it loaded.
  for (const auto& [name, value] : lamellar::detail::library_defaults("ucx", {})) {
    if (name.starts_with("UCX_TCP_")) setenv(name.c_str(), value.c_str(), 1);
  }
  ucp_params_t needs{};
  needs.field_mask = UCP_PARAM_FIELD_FEATURES;
  needs.features = UCP_FEATURE_AM | UCP_FEATURE_TAG;
  ucp_context_h context = nullptr;
  check(ucp_init(&needs, nullptr, &context));
  const ucp_worker_params_t one_thread{};
  check(ucp_worker_create(context, &one_thread, &worker));

  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
  handler.cb = [](auto... /*message*/) {
    ++unread;
    return UCS_OK;
  };
  check(ucp_worker_set_am_recv_handler(worker, &handler));

  ucp_address_t* own = nullptr;
  std::size_t size = 0;
  check(ucp_worker_get_address(worker, &own, &size));
  std::vector<char> other(std::size_t{64} << 10);
  MPI_Sendrecv(own, static_cast<int>(size), MPI_BYTE, 1 - rank, 0, other.data(),
               static_cast<int>(other.size()), MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  ucp_worker_release_address(worker, own);
  ucp_ep_params_t where{};
  where.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  where.address = reinterpret_cast<const ucp_address_t*>(other.data());
  check(ucp_ep_create(worker, &where, &peer));
}

void send_word() {
  const std::uint64_t word = 0;
  wait_for(ucp_am_send_nbx(peer, 0, nullptr, 0, &word, sizeof word, &defaults));
}

void receive_word() {
  while (unread == 0) ucp_worker_progress(worker);
  --unread;
}

}  // namespace

int main() {
  start_on_two_ranks();
  connect_ranks();
  latency("exchange", 5000, [] {
    send_word();
    receive_word();
  });
  latency("round_trip", 5000, [] {
    if (rank == 0) send_word();
    receive_word();
    if (rank == 1) send_word();
  });
  std::vector<char> block(std::size_t{1} << 20, rank == 0 ? 1 : 0);
  const auto pass_block = [&] {
    wait_for(rank == 0 ? ucp_tag_send_nbx(peer, block.data(), block.size(), 0, &defaults)
                       : ucp_tag_recv_nbx(worker, block.data(), block.size(), 0, 0, &defaults));
  };
  constexpr int blocks = 30;
  latency("send_1mib", blocks, pass_block);
  const double answered = seconds([&] {
    for (int i = 0; i < blocks; ++i) {
      pass_block();
      rank == 0 ? receive_word() : send_word();
    }
  });
  report("answered_1mib", blocks * static_cast<double>(block.size()) / answered / 1e9, "GB/s");
  require(std::ranges::count(block, 1) == std::ssize(block), "send");
  MPI_Finalize();
}
