// Preloaded, it makes both network libraries refuse to register a megabyte or more, as they do on a
// real NIC when the locked-memory limit is low. With REFUSE_PRIVATE set, libfabric instead refuses
// all memory that is only for a collective's gets.
#include <dlfcn.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <ucp/api/ucp.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr std::size_t limit = std::size_t{1} << 20;

template <class Function>
Function* real(const char* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen(library, RTLD_NOW), name));
}

// libfabric's calls are inline, and go through tables that its objects point to.
fi_ops_fabric real_fabric, changed_fabric;  // NOLINT(*-isolate-declaration)
fi_ops_mr real_memory, changed_memory;      // NOLINT(*-isolate-declaration)

template <class... Rest>
int register_memory(fid* domain, const void* data, std::size_t size, std::uint64_t access,
                    Rest... rest) {
  const bool refuses = std::getenv("REFUSE_PRIVATE") != nullptr
                           ? access == FI_READ || access == FI_REMOTE_READ
                           : size >= limit;
  return refuses ? -FI_ENOMEM : real_memory.reg(domain, data, size, access, rest...);
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  // A layered provider's two fabrics have tables of their own; only the outer one is changed.
  const int result = real_fabric.domain(fabric, info, domain, context);
  if (result != 0) return result;
  changed_memory = real_memory = *(*domain)->mr;
  changed_memory.reg = register_memory;
  (*domain)->mr = &changed_memory;
  return 0;
}

}  // namespace

extern "C" int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  static int depth = 0;
  ++depth;
  const int result =
      real<decltype(fi_fabric)>("libfabric.so.1", "fi_fabric")(attr, fabric, context);
  if (--depth != 0 || result != 0) return result;
  changed_fabric = real_fabric = *(*fabric)->ops;
  changed_fabric.domain = open_domain;
  (*fabric)->ops = &changed_fabric;
  return 0;
}

extern "C" ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                                    ucp_mem_h* memh_p) {
  if (params->length >= limit) return UCS_ERR_IO_ERROR;
  return real<decltype(ucp_mem_map)>("libucp.so.0", "ucp_mem_map")(context, params, memh_p);
}
