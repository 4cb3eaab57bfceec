// The two ways in which an announced buffer reaches its receiver.
#include <array>
#include <list>

#include "lib/link/command_queue.hpp"
#include "lib/link/pending_ops.hpp"

namespace lamellar::detail {
namespace {

/// The announcement holds the buffer's key, and the receiver reads it in place or GETs it.
class GetQueue final : public CommandQueue {
 public:
  using CommandQueue::CommandQueue;

 private:
  [[nodiscard]] std::string_view key_to_announce(const Buffer& buffer) const override {
    return buffer.segment->key();
  }

  bool start_fetch(Fetch& fetch) override {
    Batch& batch = *fetch.batch;
    if (const std::byte* in_place = port().lamella().map(batch.source, fetch.key)) {
      batch.bytes = {in_place, fetch.size};
      fetch.on_complete();
    } else if (make_room(fetch)) {
      port().transfer({.direction = Transfer::Direction::get,
                       .pe = batch.source,
                       .remote_key = fetch.key,
                       .local = batch.fetched->segment.get(),
                       .size = fetch.size},
                      fetch);
    } else {
      return false;
    }
    ++counters_.gets;
    return true;
  }
};

/// The announcement asks for room. The receiver grants a buffer; the sender PUTs and signals.
class PutQueue final : public CommandQueue {
 public:
  using CommandQueue::CommandQueue;

 private:
  /// A grant, which the key of the room follows; with no ticket, the signal.
  struct Step {
    OpToken fetch;
    std::uint64_t ticket;
    std::uint64_t size;
  };

  struct Put final : Completion {
    Put(Pe pe, Step grant, std::string_view key) : pe(pe), grant(grant), key(key) {}
    void on_complete() noexcept override { done = true; }

    Pe pe;
    Step grant;
    std::string key;
    bool begun = false;
    bool done = false;
  };

  [[nodiscard]] std::string_view key_to_announce(const Buffer& /*buffer*/) const override {
    return {};
  }

  bool start_fetch(Fetch& fetch) override {
    if (!make_room(fetch)) return false;
    const Batch& batch = *fetch.batch;
    send(batch.source, {fetch.token(), batch.ticket, fetch.size}, batch.fetched->segment->key());
    return true;
  }

  void on_step(Pe source, Reader& in) override {
    const auto step = decode<Step>(in);
    if (step.ticket == 0) {
      AnsweredOp(step.fetch).as<Fetch>().on_complete();
    } else {
      puts_.emplace_back(source, step,
                         std::string_view(reinterpret_cast<const char*>(in.at),
                                          reinterpret_cast<const char*>(in.end)));
    }
  }

  bool advance() override {
    bool any = false;
    for (Put& put : puts_) {
      if (!std::exchange(put.begun, true)) {
        ++counters_.puts;
        port().transfer({.direction = Transfer::Direction::put,
                         .pe = put.pe,
                         .remote_key = put.key,
                         .local = announced(put.grant.ticket).segment.get(),
                         .size = put.grant.size},
                        put);
        any = true;
      }
    }
    return puts_.remove_if([this](const Put& put) {
      if (put.done) send(put.pe, {put.grant.fetch, 0, 0}, {});
      return put.done;
    }) != 0 ||
           any;
  }

  void send(Pe pe, const Step& step, std::string_view key) {
    std::array<std::byte, sizeof(Step) + max_key_size> payload;  // NOLINT(*-member-init)
    Writer out(payload);
    encode(out, step);
    out.write(key.data(), key.size());
    send_step(pe, std::span(payload).first(out.size()));
  }

  std::list<Put> puts_;
};

}  // namespace

std::unique_ptr<CommandQueue> make_command_queue(Lamella& lamella, BufferPool& pool, Pe my_pe,
                                                 std::size_t num_pes, QueueParameters parameters) {
  if (parameters.protocol == Transfer::Direction::put) {
    return std::make_unique<PutQueue>(lamella, pool, my_pe, num_pes, parameters);
  }
  return std::make_unique<GetQueue>(lamella, pool, my_pe, num_pes, parameters);
}

}  // namespace lamellar::detail
