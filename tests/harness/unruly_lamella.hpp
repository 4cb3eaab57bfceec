#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// A network at its worst: it maps nothing, reorders everything and refuses calls at random.
class UnrulyLamella final : public Lamella {
 public:
  UnrulyLamella(Pe my_pe, std::vector<UnrulyLamella*>& peers, std::mt19937& random)
      : my_pe_(my_pe), peers_(peers), random_(random) {
    peers.push_back(this);
  }

  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    const std::string key = std::to_string(segments_.size());
    segments_[key] = block.data();
    return std::make_unique<Segment>(block.data(), key);
  }
  std::byte* map(Pe /*pe*/, std::string_view /*key*/) override { return nullptr; }

  bool transfer(const Transfer& transfer, Completion& completion) override {
    std::byte* remote = peers_[transfer.pe]->segments_.at(std::string(transfer.remote_key)) +
                        transfer.remote_offset;
    std::byte* local = transfer.local->data() + transfer.local_offset;
    const bool get = transfer.direction == Transfer::Direction::get;
    return delay(*this, [=, size = transfer.size, &completion](CommandSink& /*sink*/) {
      std::memcpy(get ? local : remote, get ? remote : local, size);
      completion.on_complete();
    });
  }

  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    return delay(*peers_[pe],
                 [source = my_pe_, header, bytes = std::vector(payload.begin(), payload.end())](
                     CommandSink& sink) { sink.on_command(source, header, bytes); });
  }

  bool poll(CommandSink& sink) override {
    if (events_.empty()) return false;
    std::swap(events_[random_() % events_.size()], events_.back());
    events_.back()(sink);
    events_.pop_back();
    return true;
  }

  [[nodiscard]] bool may_have_work() const noexcept override { return true; }
  Rest arm() override { return Rest::brief; }
  void disarm() noexcept override {}

 private:
  using Event = std::function<void(CommandSink&)>;

  bool delay(UnrulyLamella& where, Event event) {
    if (random_() % 3 == 0) return false;
    where.events_.push_back(std::move(event));
    return true;
  }

  Pe my_pe_;
  std::vector<UnrulyLamella*>& peers_;
  std::mt19937& random_;
  std::map<std::string, std::byte*> segments_;
  std::vector<Event> events_;
};

}  // namespace lamellar::detail
