#include "lib/link/rendezvous.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "lib/link/command_queue.hpp"
#include "lib/link/in_place.hpp"
#include "lib/link/pending_ops.hpp"

namespace lamellar::detail {

void Rendezvous::put_notify(const PrivateBytes& bytes, Completion& completion,
                            const CompletionData& batch) {
  Loan& loan = loans_.emplace_front(completion);
  loan.place = loans_.begin();
  loan.end = {.peer = bytes.pe, .bytes = bytes.local, .is_source = true};
  open(loan.end, [this, &loan, bytes, batch] {
    std::array<std::byte, sizeof(Rts) + max_key_size> payload{};
    Writer out(payload);
    encode(out, Rts{loan.token(), bytes.remote, bytes.local.size(), batch});
    const std::string_view key = loan.end.segment().key();
    out.write(key.data(), key.size());
    queue_.send_rendezvous(bytes.pe, CommandQueue::Kind::rts, std::span(payload).first(out.size()));
  });
}

void Rendezvous::on_rts(Pe source, Reader in) {
  Landing& landing = landings_.emplace_front(*this, decode<Rts>(in));
  landing.place = landings_.begin();
  landing.key.assign(reinterpret_cast<const char*>(in.at), reinterpret_cast<const char*>(in.end));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const target = reinterpret_cast<std::byte*>(landing.rts.address);
  landing.end = {.peer = source, .bytes = {target, landing.rts.size}};
  open(landing.end, [this, &landing] {
    queue_.port().transfer({.pe = landing.end.peer,
                            .remote_key = landing.key,
                            .local = &landing.end.segment(),
                            .size = landing.rts.size},
                           landing);
  });
}

void Rendezvous::finish(Landing& landing) {
  close(landing.end, [this, &landing] {
    queue_.send_rendezvous(landing.end.peer, CommandQueue::Kind::fin,
                           std::as_bytes(std::span(&landing.rts.token, 1)));
    queue_.receive_copy(landing.end.peer, Lane::control, landing.rts.batch);
    landings_.erase(landing.place);
  });
}

void Rendezvous::on_fin(Reader in) {
  Loan& loan = AnsweredOp(decode<OpToken>(in)).as<Loan>();
  close(loan.end, [this, &loan] {
    loan.completion.on_complete();
    loans_.erase(loan.place);
  });
}

void Rendezvous::open(End& end, std::function<void()> then) {
  const auto register_in_place = [&end](Lamella& lamella) {
    end.in_place = try_to_register([&] {
      return end.is_source ? lamella.capabilities(end.peer).lender->lend(end.bytes)
                           : lamella.register_local(end.bytes, Transfer::Direction::get);
    });
  };
  const auto stage = [&end](Lamella& lamella) {
    Buffer& buffer = *end.staging;
    if (!buffer.segment) buffer.segment = lamella.expose(buffer.block);
    if (end.is_source) std::ranges::copy(end.bytes, buffer.data());
  };
  pool_.put_off(register_in_place, [this, &end, stage, then = std::move(then)] {
    if (end.in_place) return then();
    end.staging = pool_.take(end.bytes.size());
    pool_.put_off(stage, then);
  });
}

void Rendezvous::close(End& end, std::function<void()> then) {
  const auto release = [&end](Lamella& /*lamella*/) {
    end.in_place.reset();
    if (end.staging && !end.is_source)
      std::copy_n(end.staging->data(), end.bytes.size(), end.bytes.data());
  };
  pool_.put_off(release, [this, &end, then = std::move(then)] {
    if (end.staging) pool_.give_back(std::move(end.staging));
    then();
  });
}

}  // namespace lamellar::detail
