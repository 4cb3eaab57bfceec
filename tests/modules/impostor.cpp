// Preloaded, it lists libfabric's first provider once more, ahead of all, under the name IMPOSTOR.
#include <dlfcn.h>
#include <rdma/fabric.h>

#include <cstdlib>
#include <cstring>

extern "C" int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
                          const fi_info* hints, fi_info** info) {
  void* const library = dlopen("libfabric.so.1", RTLD_NOW);
  static int depth = 0;
  ++depth;
  const int result = reinterpret_cast<decltype(&fi_getinfo)>(dlsym(library, "fi_getinfo"))(
      version, node, service, flags, hints, info);
  const char* const name = std::getenv("IMPOSTOR");
  if (--depth != 0 || result != 0 || name == nullptr || hints == nullptr ||
      hints->fabric_attr->prov_name != nullptr)
    return result;
  fi_info* const copy =
      reinterpret_cast<decltype(&fi_dupinfo)>(dlsym(library, "fi_dupinfo"))(*info);
  std::free(copy->fabric_attr->prov_name);
  copy->fabric_attr->prov_name = strdup(name);
  copy->next = *info;
  *info = copy;
  return 0;
}
