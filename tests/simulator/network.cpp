#include "tests/simulator/network.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include <lamellar/hash.hpp>

namespace lamellar::detail {
namespace {

// All PEs are in one process, so a key is just an address.
std::byte* address_in(std::string_view key) {
  std::byte* address = nullptr;
  std::memcpy(static_cast<void*>(&address), key.data(), sizeof address);
  return address;
}

}  // namespace

SimulatedNetwork::SimulatedNetwork(std::size_t present, const Conditions& conditions)
    : random(conditions.seed), conditions_(conditions) {
  for (Pe pe = 0; pe < present; ++pe) endpoints.emplace_back(*this, pe);
}

// Most delays are short, so that the few long ones are overtaken by whole exchanges.
SimulatedNetwork::Time SimulatedNetwork::draw_delay() {
  const auto most = static_cast<std::uint64_t>(conditions_.most_extra_delay.count());
  const std::uint64_t scale = most >> random() % 10;
  return step + Time(random() % (scale + 1));
}

bool SimulatedNetwork::Endpoint::is_later(const Event& one, const Event& other) noexcept {
  return std::pair(one.due, one.number) > std::pair(other.due, other.number);
}

void SimulatedNetwork::Endpoint::expect(std::function<void(CommandSink&)> happen) {
  const Time due = network_.now + network_.draw_delay();
  network_.digest_ = mix(network_.digest_ + mix(static_cast<std::uint64_t>(due.count())) + my_pe_);
  ++network_.in_flight_;
  events_.push_back({due, ++network_.events_, std::move(happen)});
  std::ranges::push_heap(events_, is_later);
}

std::unique_ptr<Segment> SimulatedNetwork::Endpoint::expose(const HeapBlock& block) {
  std::byte* const data = block.data();
  return std::make_unique<Segment>(data,
                                   std::string(reinterpret_cast<const char*>(&data), sizeof data));
}

std::byte* SimulatedNetwork::Endpoint::map(Pe /*pe*/, std::string_view key) {
  return network_.conditions_.maps ? address_in(key) : nullptr;
}

// The bytes move at the last moment, so a buffer that is reused too early gives wrong ones.
bool SimulatedNetwork::Endpoint::transfer(const Transfer& transfer, Completion& completion) {
  if (network_.refuses()) return false;
  std::byte* const remote = address_in(transfer.remote_key) + transfer.remote_offset;
  std::byte* const local = transfer.local->data() + transfer.local_offset;
  const bool gets = transfer.direction == Transfer::Direction::get;
  expect([=, size = transfer.size, &completion](CommandSink& /*sink*/) {
    std::memcpy(gets ? local : remote, gets ? remote : local, size);
    completion.on_complete();
  });
  return true;
}

bool SimulatedNetwork::Endpoint::send(Pe pe, std::uint64_t header, Bytes payload) {
  if (network_.refuses()) return false;
  destinations.push_back(pe);
  if (pe >= network_.endpoints.size()) return true;
  network_.endpoints[pe].expect(
      [source = my_pe_, header, bytes = std::vector(payload.begin(), payload.end())](
          CommandSink& sink) { sink.on_command(source, header, bytes); });
  return true;
}

bool SimulatedNetwork::Endpoint::poll(CommandSink& sink) {
  bool any = false;
  for (; next_arrival() <= network_.now; any = true) {
    std::ranges::pop_heap(events_, is_later);
    const Event event = std::move(events_.back());
    events_.pop_back();
    --network_.in_flight_;
    event.happen(sink);
  }
  return any;
}

bool SimulatedNetwork::Endpoint::may_have_work() const noexcept {
  if (network_.on_pause) network_.on_pause(my_pe_, false);
  return next_arrival() <= network_.now;
}

Lamella::Rest SimulatedNetwork::Endpoint::arm() {
  if (network_.on_pause) network_.on_pause(my_pe_, true);
  return Rest::none;
}

SimulatedNetwork::Time SimulatedNetwork::Endpoint::next_arrival() const noexcept {
  return events_.empty() ? Time::max() : events_.front().due;
}

}  // namespace lamellar::detail
