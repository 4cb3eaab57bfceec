#include "lib/checkpoint/keeper.hpp"

#include <tuple>

#include "lib/bootstrap/supervisor.hpp"
#include "lib/support/bytes.hpp"

namespace lamellar::detail {
namespace {

enum class KeeperVerb : std::uint8_t { keep, commit, list, fetch };

/// The verb, the checkpoint, the save and the part.
using KeeperRequest = std::tuple<KeeperVerb, std::string, std::uint64_t, std::uint64_t>;

Packet ask_keeper(const KeeperRequest& request, UniqueFd file = {}) {
  Packet packet{Supervisor::for_keeper, to_bytes(request), {}};
  if (file) packet.fds.push_back(std::move(file));
  const Supervisor* const supervisor = Supervisor::of_this_process();
  if (supervisor != nullptr && supervisor->attempt.max_restarts != 0)
    return supervisor->ask(packet);
  static Keeper own;  // only a World's main thread calls, and there is one at a time
  return own.serve(std::move(packet));
}

}  // namespace

Packet Keeper::serve(Packet request) {
  const auto [verb, name, save, part] = from_bytes<KeeperRequest>(request.bytes);
  Saves& saves = checkpoints_[name];
  Packet answer{request.kind, {}, {}};
  switch (verb) {
    case KeeperVerb::keep:
      saves.parts[save][part] = std::move(request.fds.at(0));
      break;
    case KeeperVerb::commit:
      saves.committed = save;
      std::erase_if(saves.parts,
                    [&saves](const auto& each) { return each.first != saves.committed; });
      break;
    case KeeperVerb::list: {
      KeeperClient::Committed committed{saves.committed, {}};
      for (const auto& each : saves.parts[saves.committed]) committed.parts.push_back(each.first);
      answer.bytes = to_bytes(committed);
      break;
    }
    case KeeperVerb::fetch:
      answer.fds.push_back(duplicate(saves.parts.at(save).at(part).get()));
  }
  return answer;
}

void KeeperClient::keep(std::uint64_t save, std::uint64_t part, const UniqueFd& file) const {
  ask_keeper({KeeperVerb::keep, name_, save, part}, duplicate(file.get()));
}

void KeeperClient::commit(std::uint64_t save) const {
  ask_keeper({KeeperVerb::commit, name_, save, 0});
}

KeeperClient::Committed KeeperClient::committed() const {
  return from_bytes<Committed>(ask_keeper({KeeperVerb::list, name_, 0, 0}).bytes);
}

UniqueFd KeeperClient::fetch(std::uint64_t save, std::uint64_t part) const {
  return std::move(ask_keeper({KeeperVerb::fetch, name_, save, part}).fds.at(0));
}

}  // namespace lamellar::detail
