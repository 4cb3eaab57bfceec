// Preloaded, it prints the size of each registration that UCX makes with a card.
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>

/// What `ibv_reg_mr` stands for where its flags are not constant.
extern "C" void* ibv_reg_mr_iova2(void* domain, void* address, std::size_t size, std::uint64_t iova,
                                  unsigned access) {
  std::fprintf(stderr, "pins %zu\n", size);
  void* const real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2");
  return reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(real)(domain, address, size, iova, access);
}
