// Preloaded, it prints a line whenever UCX unpacks a remote key, or registers over a megabyte.
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <cstdio>

namespace {

template <auto& Function>
auto real_ucx(const char* name) {
  return reinterpret_cast<decltype(&Function)>(dlsym(dlopen("libucp.so.0", RTLD_NOW), name));
}

}  // namespace

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p) {
  std::puts("unpacked a key");
  return real_ucx<ucp_ep_rkey_unpack>("ucp_ep_rkey_unpack")(ep, rkey_buffer, rkey_p);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                         ucp_mem_h* memh_p) {
  if (params->length > std::size_t{1} << 20) std::puts("registered a block");
  return real_ucx<ucp_mem_map>("ucp_mem_map")(context, params, memh_p);
}
