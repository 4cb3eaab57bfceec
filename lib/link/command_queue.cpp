#include "lib/link/command_queue.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <lamellar/detail/support/checks.hpp>

namespace lamellar::detail {
namespace {

/// One buffer in an announcement; its key follows.
struct Offer {
  std::uint64_t ticket;
  std::uint64_t size;
  std::uint64_t key_size;
};

constexpr std::array credited_lanes{Lane::request, Lane::follow_up};

}  // namespace

QueueParameters QueueParameters::from(const Config& config) {
  constexpr std::size_t several_slots = 4;
  QueueParameters parameters{.slots = several_slots, .fetch_budget = config.buffer_budget / 8};
  const std::string& name = config.cmd_queue;
  if (name.starts_with("put")) parameters.protocol = Transfer::Direction::put;
  if (name == "get" || name == "put") parameters.slots = 1;
  parameters.eager = name.ends_with("eager");
  if (name == "batched") {
    parameters.slots = config.cmd_buf_cnt;
    parameters.buffers_per_command = config.cmd_buf_len;
  }
  return parameters;
}

CommandQueue::CommandQueue(Lamella& lamella, BufferPool& pool, std::size_t num_pes,
                           QueueParameters parameters)
    : pool_(pool), parameters_(parameters), port_(lamella), peers_(num_pes) {}

CommandQueue::Peer& CommandQueue::peer(Pe pe) {
  if (!peers_[pe]) [[unlikely]] {
    peers_[pe] = std::make_unique<Peer>();
  }
  return *peers_[pe];
}

void CommandQueue::send_command(Pe pe, Kind kind, Lane lane, Bytes payload) {
  PerLane<LaneState>& lanes = peer(pe).lanes;
  const Header header{kind,
                      lane,
                      0,
                      {std::exchange(lanes[credited_lanes[0]].credits_owed, 0),
                       std::exchange(lanes[credited_lanes[1]].credits_owed, 0)}};
  port_.send(pe, std::bit_cast<std::uint64_t>(header), payload);
}

void CommandQueue::send_copy(Pe pe, Lane lane, Bytes batch) {
  if (!is_eager(lane, batch.size())) {
    BufferPtr buffer = pool_.take(batch.size());
    std::memcpy(buffer->data(), batch.data(), batch.size());
    send_buffer(pe, lane, std::move(buffer), batch.size());
    return;
  }
  counters_.bytes_sent += batch.size();
  LaneState& state = peer(pe).lanes[lane];
  // Small control batches take no slot: their protocols bound them, and they are never held back.
  if (lane == Lane::control || (state.queued.empty() && state.slots_taken < parameters_.slots)) {
    if (lane != Lane::control) ++state.slots_taken;
    ++counters_.batches_sent;
    ++counters_.eager_batches;
    send_command(pe, Kind::eager, lane, batch);
    return;
  }
  // Batches that must wait anyway share a command.
  if (state.queued.empty() || state.queued.back().buffer ||
      state.queued.back().eager.size() + batch.size() > max_command_payload) {
    state.queued.emplace_back();
    ++counters_.batches_sent;
    ++counters_.eager_batches;
  }
  std::vector<std::byte>& bytes = state.queued.back().eager;
  bytes.insert(bytes.end(), batch.begin(), batch.end());
  state.queued_bytes += batch.size();
  held_bytes_[lane] += batch.size();
}

void CommandQueue::send_buffer(Pe pe, Lane lane, BufferPtr buffer, std::size_t size) {
  ++counters_.batches_sent;
  counters_.bytes_sent += size;
  LaneState& state = peer(pe).lanes[lane];
  state.queued_bytes += buffer->capacity();
  held_bytes_[lane] += buffer->capacity();
  state.queued.push_back({std::move(buffer), size, {}});
  fill_slots(pe, lane);
}

void CommandQueue::put_notify(const PrivateBytes& bytes, Completion& completion,
                              const CompletionData& batch) {
  const Header header{Kind::eager, Lane::control, 0, {}};
  port_.lamella().capabilities(bytes.pe).putter->put_notify(
      bytes, completion, std::bit_cast<std::uint64_t>(header), batch);
}

void CommandQueue::fill_slots(Pe pe, Lane lane) {
  LaneState& state = peer(pe).lanes[lane];
  for (; !state.queued.empty() && state.slots_taken < parameters_.slots; ++state.slots_taken) {
    if (state.queued.front().buffer) {
      announce(pe, lane);
      continue;
    }
    const std::vector<std::byte>& bytes = state.queued.front().eager;
    send_command(pe, Kind::eager, lane, bytes);
    state.queued_bytes -= bytes.size();
    held_bytes_[lane] -= bytes.size();
    state.queued.pop_front();
  }
}

void CommandQueue::announce(Pe pe, Lane lane) {
  LaneState& state = peer(pe).lanes[lane];
  std::array<std::byte, max_command_payload> payload;  // NOLINT(*-member-init): filled as used
  Writer out(payload);
  const auto unreleased =
      parameters_.buffers_per_command > 1 ? std::make_shared<std::size_t>(0) : nullptr;
  for (std::size_t listed = 0; listed < parameters_.buffers_per_command; ++listed) {
    if (state.queued.empty() || !state.queued.front().buffer) break;
    Outgoing& next = state.queued.front();
    const std::string_view key = key_to_announce(*next.buffer);
    if (out.size() + sizeof(Offer) + key.size() > payload.size()) break;
    encode(out, Offer{++last_ticket_, next.size, key.size()});
    out.write(key.data(), key.size());
    state.queued_bytes -= next.buffer->capacity();
    if (unreleased) ++*unreleased;
    announced_.emplace(last_ticket_, Announced{std::move(next.buffer), unreleased});
    state.queued.pop_front();
  }
  ++counters_.announcements;
  send_command(pe, Kind::announce, lane, std::span(payload).first(out.size()));
}

void CommandQueue::send_brake(bool on) {
  for (Pe pe = 0; pe < peers_.size(); ++pe)
    send_command(pe, on ? Kind::brake : Kind::unbrake, Lane::control, {});
}

bool CommandQueue::poll() {
  bool any = port_.lamella().poll(*this);
  if (port_.must_retry()) any |= port_.retry();
  for (BufferPtr& buffer : released_) pool_.give_back(std::move(buffer));
  released_.clear();
  for (const Pe pe : credited_) {
    peer(pe).has_credit = false;
    for (const Lane lane : {Lane::control, Lane::follow_up, Lane::request}) fill_slots(pe, lane);
  }
  credited_.clear();
  if (!announced_.empty()) any |= advance();
  return (unfetched_ != 0 && advance_fetches()) || any;
}

void CommandQueue::on_command(Pe source, std::uint64_t header, Bytes payload) {
  const auto [kind, lane, unused, credits] = std::bit_cast<Header>(header);
  for (std::size_t i = 0; i < credited_lanes.size(); ++i) {
    if (credits[i] != 0) free_slots(source, credited_lanes[i], credits[i]);
  }
  switch (kind) {
    case Kind::eager:
      receive_copy(source, lane, payload);
      break;
    case Kind::announce:
      on_announce(source, lane, payload);
      break;
    case Kind::release:
      on_release(source, lane, payload);
      break;
    case Kind::step: {
      Reader in(payload);
      on_step(source, in);
      break;
    }
    case Kind::brake:
      ++brakes_;
      break;
    case Kind::unbrake:
      --brakes_;
      break;
    case Kind::credit:
      break;
  }
}

void CommandQueue::receive_copy(Pe source, Lane lane, Bytes bytes) {
  LAMELLAR_ASSERT(bytes.size() <= max_command_payload);
  Batch& batch = new_batch(source, lane, 0);
  std::memcpy(batch.eager.data(), bytes.data(), bytes.size());
  batch.bytes = std::span(batch.eager).first(bytes.size());
  inboxes_[lane].push_back(batch);
}

void CommandQueue::on_announce(Pe source, Lane lane, Bytes payload) {
  for (Reader in(payload); in.at != in.end;) {
    const auto offer = decode<Offer>(in);
    const std::string_view key(reinterpret_cast<const char*>(in.take(offer.key_size)),
                               offer.key_size);
    ++unfetched_;
    offered_[lane].emplace_back(new_batch(source, lane, offer.ticket), key, offer.size);
  }
}

void CommandQueue::on_release(Pe source, Lane lane, Bytes payload) {
  Reader in(payload);
  auto entry = announced_.extract(decode<std::uint64_t>(in));
  LAMELLAR_ASSERT(!entry.empty());
  Announced& announced = entry.mapped();
  held_bytes_[lane] -= announced.buffer->capacity();
  released_.push_back(std::move(announced.buffer));
  if (!announced.unreleased || --*announced.unreleased == 0) free_slots(source, lane, 1);
}

void CommandQueue::free_slots(Pe pe, Lane lane, std::size_t slots) {
  Peer& state = peer(pe);
  LAMELLAR_ASSERT(slots <= state.lanes[lane].slots_taken);
  state.lanes[lane].slots_taken -= slots;
  if (!state.lanes[lane].queued.empty() && !std::exchange(state.has_credit, true)) {
    credited_.push_back(pe);
  }
}

Batch& CommandQueue::new_batch(Pe source, Lane lane, std::uint64_t ticket) {
  Batch* batch = spare_batches_.pop_front();
  if (batch == nullptr) batch = batches_.emplace_back(std::make_unique<Batch>()).get();
  batch->source = source;
  batch->lane = lane;
  batch->ticket = ticket;
  batch->opened = false;
  return *batch;
}

bool CommandQueue::advance_fetches() {
  bool any = false;
  for (std::list<Fetch>& offered : offered_) {
    for (; !offered.empty() && start_fetch(offered.front()); any = true) {
      fetching_.splice(fetching_.end(), offered, offered.begin());
    }
  }
  for (auto fetch = fetching_.begin(); fetch != fetching_.end();) {
    if (!fetch->done) {
      ++fetch;
      continue;
    }
    --unfetched_;
    inboxes_[fetch->batch->lane].push_back(*fetch->batch);
    fetch = fetching_.erase(fetch);
    any = true;
  }
  return any;
}

bool CommandQueue::make_room(Fetch& fetch) {
  Batch& batch = *fetch.batch;
  if (fetched_bytes_[batch.lane] >= parameters_.fetch_budget) return false;
  batch.fetched = pool_.take(fetch.size);
  batch.bytes = {batch.fetched->data(), fetch.size};
  fetched_bytes_[batch.lane] += batch.fetched->capacity();
  return true;
}

void CommandQueue::started(const Batch& batch) {
  if (batch.ticket != 0 || batch.lane == Lane::control) return;
  // In an exchange of single messages the credit rides on the answer and costs no command.
  if (++peer(batch.source).lanes[batch.lane].credits_owed >= (parameters_.slots + 1) / 2) {
    send_command(batch.source, Kind::credit, batch.lane, {});
  }
}

void CommandQueue::consumed(Batch& batch) {
  if (batch.ticket == 0) return;
  send_command(batch.source, Kind::release, batch.lane, std::as_bytes(std::span(&batch.ticket, 1)));
  if (!batch.fetched) return;
  fetched_bytes_[batch.lane] -= batch.fetched->capacity();
  pool_.give_back(std::move(batch.fetched));
  advance_fetches();
}

void CommandQueue::add_counters(Stats& stats) const noexcept {
  stats.batches_sent += counters_.batches_sent;
  stats.bytes_sent += counters_.bytes_sent;
  stats.eager_batches += counters_.eager_batches;
  stats.announcements += counters_.announcements;
  stats.gets += counters_.gets;
  stats.puts += counters_.puts;
}

}  // namespace lamellar::detail
