#include "lib/link/command_queue.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <lamellar/detail/support/checks.hpp>

#include "backends/fastbox.hpp"

namespace lamellar::detail {
namespace {

/// One buffer in an announcement; its key follows.
struct Offer {
  std::uint64_t ticket;
  std::uint64_t size;
  std::uint64_t key_size;
};

VirtualChannel channel_of(const Batch& batch) noexcept { return {batch.lane, batch.hop}; }

[[gnu::noinline]] void grow(std::vector<std::byte>& room, std::size_t least) {
  room = std::vector<std::byte>(std::bit_ceil(least));
}

}  // namespace

QueueParameters QueueParameters::from(const Config& config) {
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

CommandQueue::CommandQueue(Lamella& lamella, BufferPool& pool, Pe my_pe, std::size_t num_pes,
                           QueueParameters parameters)
    : pool_(pool),
      my_pe_(my_pe),
      parameters_(parameters),
      port_(lamella),
      peers_(num_pes),
      brake_(my_pe, num_pes) {}

[[gnu::noinline]] void CommandQueue::add_peer(Pe pe) {
  peers_[pe] = std::make_unique<Peer>();
  if (pe != my_pe_) ++counters_.peers_contacted;
}

inline CommandQueue::Peer& CommandQueue::peer(Pe pe) {
  if (!peers_[pe]) [[unlikely]] {
    add_peer(pe);
  }
  return *peers_[pe];
}

inline void CommandQueue::send_command(Pe pe, Kind kind, VirtualChannel channel, Bytes payload) {
  port_.send(pe, header_of(kind, channel, std::exchange(peer(pe).credits_owed, 0)), payload);
}

void CommandQueue::send_step(Pe pe, Bytes payload) {
  send_command(pe, Kind::step, Lane::control, payload);
}

[[gnu::noinline]] void CommandQueue::send_in_buffer(Pe pe, VirtualChannel channel, Bytes batch) {
  BufferPtr buffer = pool_.take(batch.size());
  std::memcpy(buffer->data(), batch.data(), batch.size());
  send_buffer(pe, channel, std::move(buffer), batch.size());
}

[[gnu::flatten]] void CommandQueue::send_copy(Pe pe, VirtualChannel channel, Bytes batch) {
  if (!is_eager(channel.lane, batch.size())) return send_in_buffer(pe, channel, batch);
  counters_.bytes_sent += batch.size();
  ChannelState& state = peer(pe).channels[channel];
  // Small control batches take no slot: their protocols bound them, and they are never held back.
  if (channel.lane == Lane::control ||
      (state.queued.empty() && state.slots_taken < parameters_.slots)) {
    if (channel.lane != Lane::control) ++state.slots_taken;
    ++counters_.batches_sent;
    ++counters_.eager_batches;
    send_command(pe, Kind::eager, channel, batch);
    return;
  }
  queue_copy(state, channel, batch);
}

// Batches that must wait anyway share a command.
[[gnu::noinline]] void CommandQueue::queue_copy(ChannelState& state, VirtualChannel channel,
                                                Bytes batch) {
  if (state.queued.empty() || state.queued.back().buffer ||
      state.queued.back().eager.size() + batch.size() > max_command_payload) {
    state.queued.emplace_back();
    ++counters_.batches_sent;
    ++counters_.eager_batches;
  }
  std::vector<std::byte>& bytes = state.queued.back().eager;
  bytes.insert(bytes.end(), batch.begin(), batch.end());
  state.queued_bytes += batch.size();
  held_bytes_[channel] += batch.size();
}

void CommandQueue::send_buffer(Pe pe, VirtualChannel channel, BufferPtr buffer, std::size_t size) {
  ++counters_.batches_sent;
  counters_.bytes_sent += size;
  ChannelState& state = peer(pe).channels[channel];
  state.queued_bytes += buffer->capacity();
  held_bytes_[channel] += buffer->capacity();
  if (!buffer->segment) pool_.register_later(*buffer, [=, this] { fill_slots(pe, channel); });
  state.queued.push_back({std::move(buffer), size, {}});
  fill_slots(pe, channel);
}

void CommandQueue::put_notify(const PrivateBytes& bytes, Completion& completion,
                              const CompletionData& batch) {
  NotifyingPutter* const putter = port_.lamella().capabilities(bytes.pe).putter;
  if (putter == nullptr) return rendezvous_.put_notify(bytes, completion, batch);
  putter->put_notify(bytes, completion, control_header(), batch);
}

void CommandQueue::send_rendezvous(Pe pe, Kind kind, Bytes payload) {
  send_command(pe, kind, Lane::control, payload);
}

void CommandQueue::fill_slots(Pe pe, VirtualChannel channel) {
  ChannelState& state = peer(pe).channels[channel];
  for (; !state.queued.empty() && state.slots_taken < parameters_.slots; ++state.slots_taken) {
    if (const BufferPtr& buffer = state.queued.front().buffer) {
      if (!buffer->segment) return;
      announce(pe, channel);
      continue;
    }
    const std::vector<std::byte>& bytes = state.queued.front().eager;
    send_command(pe, Kind::eager, channel, bytes);
    state.queued_bytes -= bytes.size();
    held_bytes_[channel] -= bytes.size();
    state.queued.pop_front();
  }
}

void CommandQueue::announce(Pe pe, VirtualChannel channel) {
  ChannelState& state = peer(pe).channels[channel];
  std::array<std::byte, max_command_payload> payload;  // NOLINT(*-member-init): filled as used
  Writer out(payload);
  const auto unreleased =
      parameters_.buffers_per_command > 1 ? std::make_shared<std::size_t>(0) : nullptr;
  for (std::size_t listed = 0; listed < parameters_.buffers_per_command; ++listed) {
    if (state.queued.empty() || !state.queued.front().buffer) break;
    Outgoing& next = state.queued.front();
    if (!next.buffer->segment) break;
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
  send_command(pe, Kind::announce, channel, std::span(payload).first(out.size()));
}

void CommandQueue::apply_brake(bool on) {
  brake_.apply(on);
  spread_brake();
}

[[gnu::noinline]] void CommandQueue::spread_brake() {
  brake_.spread([this](Pe pe, bool on) {
    if (spreads_brake_) send_command(pe, on ? Kind::brake : Kind::unbrake, Lane::control, {});
  });
}

bool CommandQueue::poll() {
  bool any = port_.lamella().poll(*this);
  if (brake_.has_news()) [[unlikely]] {
    spread_brake();
  }
  if (port_.must_retry()) any |= port_.retry();
  for (BufferPtr& buffer : released_) pool_.give_back(std::move(buffer));
  released_.clear();
  for (const Pe pe : credited_) {
    peer(pe).has_credit = false;
    for (std::size_t index = VirtualChannel::count; index-- > 0;)
      fill_slots(pe, VirtualChannel::at(index));
  }
  credited_.clear();
  if (!announced_.empty()) any |= advance();
  return (unfetched_ != 0 && advance_fetches()) || any;
}

void CommandQueue::on_command(Pe source, std::uint64_t header, Bytes payload) {
  const auto kind = static_cast<Kind>(header & 0xff);
  const VirtualChannel channel(static_cast<Lane>(header >> 8 & 0xf),
                               static_cast<Hop>(header >> 12 & 0xf));
  if (header >> 16 != 0) take_credits(source, header >> 16);
  if (kind == Kind::eager) [[likely]] {
    receive_copy(source, channel, payload);
  } else {
    on_protocol_command(source, kind, channel, payload);
  }
}

[[gnu::noinline]] void CommandQueue::on_protocol_command(Pe source, Kind kind,
                                                         VirtualChannel channel, Bytes payload) {
  switch (kind) {
    case Kind::announce:
      on_announce(source, channel, payload);
      break;
    case Kind::release:
      on_release(source, channel, payload);
      break;
    case Kind::step: {
      Reader in(payload);
      on_step(source, in);
      break;
    }
    case Kind::rts:
      rendezvous_.on_rts(source, Reader(payload));
      break;
    case Kind::fin:
      rendezvous_.on_fin(Reader(payload));
      break;
    case Kind::brake:
    case Kind::unbrake:
      brake_.on_word_from(source, kind == Kind::brake);
      break;
    case Kind::eager:
    case Kind::credit:
      break;
  }
}

Batch& CommandQueue::receive_copy(Pe source, VirtualChannel channel, Bytes bytes) {
  LAMELLAR_ASSERT(bytes.size() <= max_command_payload);
  Batch& batch = new_batch(source, channel, 0);
  if (batch.eager.size() < bytes.size()) [[unlikely]] {
    grow(batch.eager, bytes.size());
  }
  std::memcpy(batch.eager.data(), bytes.data(), bytes.size());
  batch.bytes = std::span(batch.eager).first(bytes.size());
  deliver(batch);
  return batch;
}

inline void CommandQueue::deliver(Batch& batch) noexcept {
  (batch.hop == Hop::first ? to_forward_ : inbox(batch.lane)).push_back(batch);
}

void CommandQueue::on_announce(Pe source, VirtualChannel channel, Bytes payload) {
  for (Reader in(payload); in.at != in.end;) {
    const auto offer = decode<Offer>(in);
    const std::string_view key(reinterpret_cast<const char*>(in.take(offer.key_size)),
                               offer.key_size);
    ++unfetched_;
    offered_[channel].emplace_back(new_batch(source, channel, offer.ticket), key, offer.size);
  }
}

void CommandQueue::on_release(Pe source, VirtualChannel channel, Bytes payload) {
  Reader in(payload);
  auto entry = announced_.extract(decode<std::uint64_t>(in));
  LAMELLAR_ASSERT(!entry.empty());
  Announced& announced = entry.mapped();
  held_bytes_[channel] -= announced.buffer->capacity();
  released_.push_back(std::move(announced.buffer));
  if (!announced.unreleased || --*announced.unreleased == 0)
    free_slots(source, peer(source), peer(source).channels[channel], 1);
}

void CommandQueue::take_credits(Pe pe, Credits credits) {
  Peer& state = peer(pe);
  for (ChannelState* channel = state.channels.data(); credits != 0; credits >>= 8, ++channel) {
    if ((credits & 0xff) != 0) free_slots(pe, state, *channel, credits & 0xff);
  }
}

inline void CommandQueue::free_slots(Pe pe, Peer& state, ChannelState& channel, std::size_t slots) {
  LAMELLAR_ASSERT(slots <= channel.slots_taken);
  channel.slots_taken -= slots;
  if (!channel.queued.empty() && !std::exchange(state.has_credit, true)) credited_.push_back(pe);
}

Batch& CommandQueue::new_batch(Pe source, VirtualChannel channel, std::uint64_t ticket) {
  Batch* batch = spare_batches_.pop_front();
  if (batch != nullptr) [[likely]] {
    --spare_count_;
  } else {
    batch = &allocate_batch();
  }
  batch->source = source;
  batch->lane = channel.lane;
  batch->hop = channel.hop;
  batch->ticket = ticket;
  batch->fastbox = nullptr;
  batch->opened = false;
  return *batch;
}

[[gnu::noinline]] Batch& CommandQueue::allocate_batch() {
  Batch& batch = *batches_.emplace_back(std::make_unique<Batch>());
  batch.place = batches_.size() - 1;
  return batch;
}

void CommandQueue::destroy(Batch& batch) noexcept {
  batches_.back()->place = batch.place;
  std::swap(batches_[batch.place], batches_.back());
  batches_.pop_back();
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
    deliver(*fetch->batch);
    fetch = fetching_.erase(fetch);
    any = true;
  }
  return any;
}

bool CommandQueue::make_room(Fetch& fetch) {
  Batch& batch = *fetch.batch;
  if (batch.fetched) return batch.fetched->segment != nullptr;
  const std::size_t budget = parameters_.fetch_budget / (batch.hop == Hop::direct ? 1 : 2);
  if (fetched_bytes_[channel_of(batch)] >= budget) return false;
  batch.fetched = pool_.take(fetch.size);
  batch.bytes = {batch.fetched->data(), fetch.size};
  fetched_bytes_[channel_of(batch)] += batch.fetched->capacity();
  if (batch.fetched->segment) return true;
  pool_.register_later(*batch.fetched, [this] { advance_fetches(); });
  return false;
}

void CommandQueue::started(const Batch& batch) {
  if (batch.ticket != 0 || batch.lane == Lane::control) return;
  if (batch.fastbox != nullptr) return batch.fastbox->end_put_off();
  // In an exchange of single messages the credit rides on the answer and costs no command.
  const std::size_t shift = 8 * channel_of(batch).index();
  Credits& owed = peer(batch.source).credits_owed;
  owed += Credits{1} << shift;
  if ((owed >> shift & 0xff) >= (parameters_.slots + 1) / 2) {
    send_command(batch.source, Kind::credit, batch.lane, {});
  }
}

void CommandQueue::consumed(Batch& batch) {
  if (batch.ticket == 0) return;
  send_command(batch.source, Kind::release, channel_of(batch),
               std::as_bytes(std::span(&batch.ticket, 1)));
  if (!batch.fetched) return;
  fetched_bytes_[channel_of(batch)] -= batch.fetched->capacity();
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
  stats.peers_contacted += counters_.peers_contacted;
}

}  // namespace lamellar::detail
