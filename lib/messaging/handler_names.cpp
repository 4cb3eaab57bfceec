#include "lib/messaging/handler_names.hpp"

#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>

#include <lamellar/detail/messaging/reply.hpp>
#include <lamellar/detail/support/locks.hpp>

namespace lamellar::detail {
namespace {

struct Identified {
  ThreadMutex mutex;
  std::map<CodeId, const Handler*> handlers LAMELLAR_GUARDED_BY(mutex);
  std::map<const std::type_info*, std::string> names LAMELLAR_GUARDED_BY(mutex);
};

/// Never destroyed, as a static World sends while the process exits.
Identified& identified() {
  static auto* const all = new Identified;
  return *all;
}

std::string short_type_name(const std::type_info& type) {
  std::string name = boost::core::demangle(type.name());
  for (const char* noise : {"(anonymous namespace)::", "detail::", "__cxx11::"})
    boost::erase_all(name, noise);
  return name;
}

}  // namespace

const char* readable_name(const std::type_info& type) {
  Identified& all = identified();
  const ScopedLock lock(all.mutex);
  std::string& name = all.names[&type];
  if (name.empty()) name = short_type_name(type);
  return name.c_str();
}

CodeId identify(const Handler& handler) {
  const CodeId id = code_id(reinterpret_cast<const void*>(handler.run));
  Identified& all = identified();
  const ScopedLock lock(all.mutex);
  all.handlers.emplace(id, &handler);
  handler.id.store(id, std::memory_order_relaxed);
  return id;
}

std::map<std::uint64_t, std::string> handler_names() {
  std::map<std::uint64_t, std::string> names;
  Identified& all = identified();
  const ScopedLock lock(all.mutex);
  for (const auto& [id, handler] : all.handlers) {
    names.emplace(static_cast<std::uint64_t>(id),
                  handler == &reply_handler ? "replies" : short_type_name(*handler->name));
  }
  return names;
}

}  // namespace lamellar::detail
