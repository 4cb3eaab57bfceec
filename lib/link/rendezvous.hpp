#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include <lamellar/detail/link/pending_op.hpp>
#include <lamellar/detail/support/wire.hpp>

#include "backends/lamella.hpp"

namespace lamellar::detail {

class BufferPool;
class CommandQueue;

/// A put_notify for a lamella that has only a Lender. The sender lends its bytes and says so in a
/// ready-to-send (RTS) command. The receiver gets them into their place, and answers with a FIN.
/// Both register and deregister with no lock held. Not thread-safe.
class Rendezvous {
 public:
  Rendezvous(CommandQueue& queue, BufferPool& pool) : queue_(queue), pool_(pool) {}

  /// `batch` is delivered on the control lane.
  void put_notify(const PrivateBytes& bytes, Completion& completion, const CompletionData& batch);

  // These come inside the lamella's poll.
  void on_rts(Pe source, Reader in);
  void on_fin(Reader in);

 private:
  /// Followed by the key.
  struct Rts {
    OpToken token;
    std::uintptr_t address;
    std::uint64_t size;
    CompletionData batch;
  };

  struct Loan final : PendingOp {
    explicit Loan(Completion& completion) : PendingOp(Kind::transfer), completion(completion) {}

    Completion& completion;
    std::unique_ptr<Segment> segment;
    std::list<Loan>::iterator place;
  };

  struct Landing final : Completion {
    Landing(Rendezvous& owner, Pe source, const Rts& rts)
        : owner(owner), source(source), rts(rts) {}
    void on_complete() noexcept override { owner.finish(*this); }

    Rendezvous& owner;
    Pe source;
    Rts rts;
    std::string key;
    std::unique_ptr<Segment> segment;
    std::list<Landing>::iterator place;
  };

  void finish(Landing& landing);

  CommandQueue& queue_;
  BufferPool& pool_;
  std::list<Loan> loans_;
  std::list<Landing> landings_;
};

}  // namespace lamellar::detail
