// Preloaded, it gives UCX's worker a flush that never ends.
#include <ucp/api/ucp.h>

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t* /*param*/) {
  return worker;
}
