#include "lib/link/rendezvous.hpp"

#include <array>

#include "lib/link/command_queue.hpp"
#include "lib/link/pending_ops.hpp"

namespace lamellar::detail {

void Rendezvous::put_notify(const PrivateBytes& bytes, Completion& completion,
                            const CompletionData& batch) {
  Loan& loan = loans_.emplace_front(completion);
  loan.place = loans_.begin();
  pool_.put_off(
      [&loan, bytes](Lamella& lamella) {
        loan.segment = lamella.capabilities(bytes.pe).lender->lend(bytes.local);
      },
      [this, &loan, bytes, batch] {
        std::array<std::byte, sizeof(Rts) + max_key_size> payload{};
        Writer out(payload);
        encode(out, Rts{loan.token(), bytes.remote, bytes.local.size(), batch});
        out.write(loan.segment->key().data(), loan.segment->key().size());
        queue_.send_rendezvous(bytes.pe, CommandQueue::Kind::rts,
                               std::span(payload).first(out.size()));
      });
}

void Rendezvous::on_rts(Pe source, Reader in) {
  Landing& landing = landings_.emplace_front(*this, source, decode<Rts>(in));
  landing.place = landings_.begin();
  landing.key.assign(reinterpret_cast<const char*>(in.at), reinterpret_cast<const char*>(in.end));
  pool_.put_off(
      [&landing](Lamella& lamella) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        auto* const target = reinterpret_cast<std::byte*>(landing.rts.address);
        landing.segment =
            lamella.register_local({target, landing.rts.size}, Transfer::Direction::get);
      },
      [this, &landing] {
        queue_.port().transfer({.pe = landing.source,
                                .remote_key = landing.key,
                                .local = landing.segment.get(),
                                .size = landing.rts.size},
                               landing);
      });
}

// Neither side lets its caller have the memory back while that is registered.

void Rendezvous::finish(Landing& landing) {
  pool_.put_off([&landing](Lamella& /*lamella*/) { landing.segment.reset(); },
                [this, &landing] {
                  queue_.send_rendezvous(landing.source, CommandQueue::Kind::fin,
                                         std::as_bytes(std::span(&landing.rts.token, 1)));
                  queue_.receive_copy(landing.source, Lane::control, landing.rts.batch);
                  landings_.erase(landing.place);
                });
}

void Rendezvous::on_fin(Reader in) {
  Loan& loan = AnsweredOp(decode<OpToken>(in)).as<Loan>();
  pool_.put_off([&loan](Lamella& /*lamella*/) { loan.segment.reset(); },
                [this, &loan] {
                  loan.completion.on_complete();
                  loans_.erase(loan.place);
                });
}

}  // namespace lamellar::detail
