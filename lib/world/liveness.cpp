#include "lib/world/liveness.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include <fmt/core.h>

namespace lamellar::detail {
namespace {

using Link = LivenessTree::Link;

constexpr char leaving = 'L';  // up the tree, once a whole branch is
constexpr char go = 'G';       // down the tree, once all are leaving
constexpr char failed = 'F';   // the job is over, and the reason has been printed

/// A peer that has gone is noticed by reading.
void tell(const Link& link, char news) {
  TEMP_FAILURE_RETRY(send(link.socket.get(), &news, 1, MSG_NOSIGNAL));
}

}  // namespace

Liveness::Liveness(LivenessTree tree) : tree_(std::move(tree)) {
  set_failure_observer(this);
  if (tree_.parent || !tree_.children.empty())
    thread_ = std::thread([this] { or_fail([this] { watch(); }); });
}

Liveness::~Liveness() {
  stop_watching();
  set_failure_observer(nullptr);
}

void Liveness::leave() {
  count_leaver();
  all_left_.wait();
  stop_watching();  // it may still be waking this thread, whose executor is about to go
}

void Liveness::stop_watching() {
  stop_.ring();
  if (thread_.joinable()) thread_.join();
}

void Liveness::watch() {
  pthread_setname_np(pthread_self(), "lam-liveness");
  std::vector<const Link*> links;
  if (tree_.parent) links.push_back(&*tree_.parent);
  for (const Link& child : tree_.children) links.push_back(&child);
  std::vector<pollfd> fds(links.size() + 1, {stop_.fd(), POLLIN, 0});
  for (std::size_t i = 0; i < links.size(); ++i) fds[i].fd = links[i]->socket.get();

  while (!free_to_go_ && poll_until(fds, never) && fds.back().revents == 0) {
    for (std::size_t i = 0; i < links.size(); ++i) {
      if (fds[i].revents != 0) handle(*links[i]);
    }
  }
}

void Liveness::handle(const Link& link) {
  char news = 0;
  const auto receive = [&] {
    return TEMP_FAILURE_RETRY(recv(link.socket.get(), &news, 1, MSG_DONTWAIT));
  };
  // A peer that closed with news of its own unread is reported before what it had sent.
  if (receive() < 0 && errno == ECONNRESET) receive();
  if (free_to_go_) return;
  if (news == leaving) return count_leaver();
  if (news == go) return let_go();
  if (news != failed) {
    fail(fmt::format("PE {} ended before the job did: it was killed, crashed or called exit",
                     link.pe),
         peer_failure_status);
  }
  on_failure(peer_failure_status);
  exit_now(peer_failure_status);
}

void Liveness::count_leaver() {
  if (++leavers_ <= tree_.children.size()) return;
  tree_.parent ? tell(*tree_.parent, leaving) : let_go();
}

void Liveness::let_go() {
  free_to_go_ = true;
  for (const Link& child : tree_.children) tell(child, go);
  all_left_.set();
}

void Liveness::on_failure(int /*status*/) noexcept {
  if (tree_.parent) tell(*tree_.parent, failed);
  for (const Link& child : tree_.children) tell(child, failed);
}

}  // namespace lamellar::detail
