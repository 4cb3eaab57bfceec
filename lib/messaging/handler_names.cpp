#include "lib/messaging/handler_names.hpp"

#include <mutex>

#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>

#include <lamellar/detail/reply.hpp>

namespace lamellar::detail {
namespace {

struct Identified {
  std::mutex mutex;
  std::map<CodeId, const Handler*> handlers;
};

/// Never destroyed, as a static World sends while the process exits.
Identified& identified() {
  static auto* const all = new Identified;
  return *all;
}

}  // namespace

CodeId identify(const Handler& handler) {
  const CodeId id = code_id(reinterpret_cast<const void*>(handler.run));
  const std::lock_guard lock(identified().mutex);
  identified().handlers.emplace(id, &handler);
  handler.id.store(id, std::memory_order_relaxed);
  return id;
}

std::map<std::uint64_t, std::string> handler_names() {
  std::map<std::uint64_t, std::string> names;
  const std::lock_guard lock(identified().mutex);
  for (const auto& [id, handler] : identified().handlers) {
    std::string name =
        handler == &reply_handler ? "replies" : boost::core::demangle(handler->name->name());
    for (const char* noise : {"(anonymous namespace)::", "detail::", "__cxx11::"})
      boost::erase_all(name, noise);
    names.emplace(static_cast<std::uint64_t>(id), std::move(name));
  }
  return names;
}

}  // namespace lamellar::detail
