// Preloaded, it prints a line whenever UCX unpacks a remote key.
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <cstdio>

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p) {
  static const auto real = reinterpret_cast<decltype(&ucp_ep_rkey_unpack)>(
      dlsym(dlopen("libucp.so.0", RTLD_NOW), "ucp_ep_rkey_unpack"));
  std::puts("unpacked a key");
  return real(ep, rkey_buffer, rkey_p);
}
