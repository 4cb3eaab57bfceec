// Names functions across processes. Addresses differ under ASLR and type names are not unique, so
// an id is the module that holds the function and the function's offset in it.
#include "lib/messaging/code_table.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include <lamellar/detail/messaging/delivery.hpp>
#include <lamellar/error.hpp>

#include "lib/support/hash.hpp"
#include "lib/support/posix.hpp"

namespace lamellar::detail {
namespace {

constexpr unsigned offset_bits = 32;

struct Module {
  std::string path;  // empty for the executable
  std::uintptr_t base = 0;
  std::uintptr_t code_begin = UINTPTR_MAX;
  std::uintptr_t code_end = 0;
  std::uint64_t hash = 0;
  const Module* next = nullptr;

  [[nodiscard]] std::uint32_t tag() const { return static_cast<std::uint32_t>(hash >> 32) | 1U; }
  [[nodiscard]] bool holds(std::uintptr_t address) const {
    return address >= code_begin && address < code_end;
  }
  [[nodiscard]] std::string name() const { return path.empty() ? "the executable" : path; }
};

std::string_view contents(const dl_phdr_info& module, const ElfW(Phdr) & segment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<const char*>(module.dlpi_addr + segment.p_vaddr), segment.p_filesz};
}

std::string_view find_build_id(std::string_view notes, std::size_t alignment) {
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t body = round_up(sizeof note + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      return notes.substr(body, note.n_descsz);
    }
    notes.remove_prefix(std::min(notes.size(), round_up(body + note.n_descsz, alignment)));
  }
  return {};
}

Module describe(const dl_phdr_info& info) {
  Module module{.path = info.dlpi_name, .base = info.dlpi_addr};
  std::string_view build_id;
  std::string_view code;
  for (const ElfW(Phdr) & segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    if (segment.p_type == PT_NOTE && build_id.empty()) {
      build_id = find_build_id(contents(info, segment), segment.p_align == 8 ? 8 : 4);
    } else if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
      code = contents(info, segment);
      module.code_begin = std::min(module.code_begin, module.base + segment.p_vaddr);
      module.code_end = std::max(module.code_end, module.base + segment.p_vaddr + segment.p_memsz);
    }
  }
  // Not every linker writes a build id unasked; the code identifies a module as well, but slowly.
  module.hash = stable_hash(build_id.empty() ? code : build_id);
  return module;
}

/// The executable comes first.
std::vector<Module> loaded_modules() {
  std::vector<Module> modules;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
        static_cast<std::vector<Module>*>(list)->push_back(describe(*info));
        return 0;
      },
      &modules);
  return modules;
}

/// The modules that have sent or run a handler. The list only grows, so reading it takes no lock.
std::atomic<const Module*> known_modules{nullptr};

template <class Match>
const Module* find_module(Match matches) {
  // This pairs with the exchange below, which publishes a module and those behind it.
  const Module* known = known_modules.load(std::memory_order_acquire);
  for (const Module* module = known; module != nullptr; module = module->next) {
    if (matches(*module)) return module;
  }

  const std::vector<Module> modules = loaded_modules();
  const auto found = std::ranges::find_if(modules, matches);
  if (found == modules.end()) return nullptr;
  for (const Module& other : modules) {
    if (other.tag() != found->tag() || other.base == found->base) continue;
    throw Error(
        fmt::format("handler ids collide: {} and {} have the same build id; load only "
                    "one of them, or rebuild one",
                    found->name(), other.name()));
  }
  // Its addresses are remembered, so it must stay loaded.
  if (!found->path.empty()) dlopen(found->path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  auto* module = new Module(*found);
  module->next = known;
  while (!known_modules.compare_exchange_weak(module->next, module)) {
  }
  return module;
}

}  // namespace

CodeId code_id(const void* function) {
  const auto address = reinterpret_cast<std::uintptr_t>(function);
  const Module* module = find_module([=](const Module& each) { return each.holds(address); });
  if (module == nullptr || (address - module->base) >> offset_bits != 0) {
    throw Error("the handler is null, or is not code of the executable or of a loaded library");
  }
  return CodeId{std::uint64_t{module->tag()} << offset_bits | (address - module->base)};
}

const void* code_address(CodeId id) {
  const auto tag = static_cast<std::uint32_t>(static_cast<std::uint64_t>(id) >> offset_bits);
  const Module* module = find_module([=](const Module& each) { return each.tag() == tag; });
  const auto offset = static_cast<std::uint32_t>(id);
  if (module == nullptr || !module->holds(module->base + offset)) {
    throw Error(
        fmt::format("unknown handler id {:#018x}: its library is not loaded on this PE, "
                    "or is another build; load it on every PE before any sends from it",
                    static_cast<std::uint64_t>(id)));
  }
  return reinterpret_cast<const void*>(module->base + offset);  // NOLINT(performance-no-int-to-ptr)
}

std::uint64_t program_id() {
  const std::vector<Module> modules = loaded_modules();
  const auto here = reinterpret_cast<std::uintptr_t>(&loaded_modules);
  const auto runtime =
      std::ranges::find_if(modules, [=](const Module& m) { return m.holds(here); });
  return modules.front().hash * 31 + runtime->hash;
}

}  // namespace lamellar::detail
