// The libfabric plug-in: commands are messages into posted buffers, and transfers are RMA.
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/intrusive_queue.hpp>

#include "backends/libfabric/endpoint.hpp"

namespace lamellar::detail::fabric {
namespace {

constexpr std::size_t receive_slots = 64;
constexpr std::size_t send_slots = 128;
constexpr std::size_t transfer_slots = 64;

struct Key {
  std::uint64_t base;
  std::uint64_t key;
};

struct FabricSegment final : Segment {
  FabricSegment(std::byte* data, std::unique_ptr<Endpoint::Region> registered)
      : Segment(data, key_of(*registered)), region(std::move(registered)) {}

  static std::string key_of(const Endpoint::Region& region) {
    const Key key{region.base(), region.key()};
    return {reinterpret_cast<const char*>(&key), sizeof key};
  }

  std::unique_ptr<Endpoint::Region> region;
};

/// One operation at a time. The provider may use `context` until it completes, and gives its
/// address back.
struct Slot {
  enum class Use : std::uint8_t { receive, send, transfer };

  fi_context2 context{};
  Slot* next = nullptr;
  Use use = Use::receive;
  Pe pe = 0;
  Envelope* envelope = nullptr;
  std::size_t sending = 0;  ///< The bytes of a send, or of a transfer's current piece.

  // What is left of a transfer.
  Transfer::Direction direction = Transfer::Direction::get;
  std::span<std::byte> local;
  void* local_descriptor = nullptr;
  Key remote{};
  Completion* completion = nullptr;

  bool is_posted = false;  ///< Of a receive.
};

class FabricLamella final : public NetworkLamella, private Lender {
 public:
  explicit FabricLamella(const NetworkOptions& options)
      : my_pe_(options.my_pe),
        may_lend_(options.may_lend),
        envelopes_(receive_slots + send_slots + 1),
        slots_(receive_slots + send_slots + transfer_slots),
        endpoint_(options, 2 * slots_.size()),
        envelope_region_(endpoint_, std::as_writable_bytes(std::span(envelopes_)),
                         FI_SEND | FI_RECV | FI_READ),
        largest_operation_(std::min<std::uint64_t>({options.largest_operation,
                                                    endpoint_.info().ep_attr->max_msg_size,
                                                    endpoint_.traits().most_transferring})) {
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      slot.use = i < receive_slots                ? Slot::Use::receive
                 : i < receive_slots + send_slots ? Slot::Use::send
                                                  : Slot::Use::transfer;
      if (slot.use != Slot::Use::transfer) slot.envelope = &envelopes_[i];
      idle(slot.use).push_back(slot);
    }
    post_waiting();
  }

  // With FI_MR_ENDPOINT an endpoint closes only after its regions, and those after their receives.
  ~FabricLamella() override {
    for (Slot& slot : slots_) {
      if (slot.is_posted) fi_cancel(&endpoint_.get()->fid, &slot.context);
    }
    fi_cq_msg_entry entry{};
    for (ssize_t count = 1; count > 0;) {
      count = fi_cq_read(endpoint_.queue(), &entry, 1);
      fi_cq_err_entry cancelled{};
      if (count == -FI_EAVAIL) count = fi_cq_readerr(endpoint_.queue(), &cancelled, 0);
    }
  }

  // It begins with the provider's name, as another provider's address could pass for this one's.
  [[nodiscard]] std::string address() const override {
    return provider() + '\0' + endpoint_.address();
  }

  void connect(Pe pe, const std::string& address) override {
    const std::string theirs = address.substr(0, address.find('\0'));
    if (theirs != provider()) {
      throw ConfigError(
          fmt::format("libfabric chose {} here but {} on PE {}; set LAMELLAR_ROFI_PROVIDER",
                      provider(), theirs, pe));
    }
    peers_[pe] = endpoint_.add_peer(address.substr(theirs.size() + 1), pe);
  }

  [[nodiscard]] std::string description() const override { return describe(path()); }
  [[nodiscard]] Path path_to(Pe /*pe*/) override { return path(); }

  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    return register_memory({block.data(), block.size()},
                           FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
  }

  // A provider that pins memory keeps the registration until its monitor sees the memory freed.
  std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                          Transfer::Direction direction) override {
    return register_memory(bytes, direction == Transfer::Direction::get ? FI_READ : FI_WRITE);
  }

  [[nodiscard]] Capabilities capabilities(Pe /*pe*/) noexcept override {
    return may_lend_ ? Capabilities{.lender = this} : Capabilities{};
  }

  std::unique_ptr<Segment> lend(std::span<std::byte> bytes) override {
    return register_memory(bytes, FI_REMOTE_READ);
  }

  bool transfer(const Transfer& transfer, Completion& completion) override {
    if (transfer.size == 0) {
      completion.on_complete();
      return true;
    }
    Slot* const slot = idle(Slot::Use::transfer).front();
    if (slot == nullptr) return false;
    slot->pe = transfer.pe;
    slot->direction = transfer.direction;
    slot->local = {transfer.local->data() + transfer.local_offset, transfer.size};
    slot->local_descriptor =
        static_cast<const FabricSegment*>(transfer.local)->region->descriptor();
    std::memcpy(&slot->remote, transfer.remote_key.data(), sizeof(Key));
    slot->remote.base += transfer.remote_offset;
    slot->completion = &completion;
    // At the limit it joins those that take turns, or a long one would keep it out.
    const bool must_queue = !may_post_piece();
    if (!must_queue && !post_piece(*slot)) return false;
    idle(Slot::Use::transfer).pop_front();
    if (must_queue) refused_.push_back(*slot);
    ++under_way_;
    return true;
  }

  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    Slot* const slot = idle(Slot::Use::send).front();
    if (slot == nullptr || sending_ >= endpoint_.traits().most_sending) return false;
    const Bytes bytes = slot->envelope->fill(my_pe_, header, payload);
    if (bytes.size() <= endpoint_.info().tx_attr->inject_size) {
      return accepted(fi_inject(endpoint_.get(), bytes.data(), bytes.size(), peers_.at(pe)),
                      "send to", pe);
    }
    if (!accepted(fi_send(endpoint_.get(), bytes.data(), bytes.size(),
                          envelope_region_.descriptor(), peers_.at(pe), &slot->context),
                  "send to", pe)) {
      return false;
    }
    idle(Slot::Use::send).pop_front();
    slot->pe = pe;
    slot->sending = bytes.size();
    sending_ += bytes.size();
    ++under_way_;
    return true;
  }

  bool poll(CommandSink& sink) override {
    std::array<fi_cq_msg_entry, 16> entries;  // NOLINT(*-member-init): filled by the provider
    const ssize_t count = fi_cq_read(endpoint_.queue(), entries.data(), entries.size());
    if (count == -FI_EAVAIL) report_failure();
    if (count != -FI_EAGAIN && count != -FI_EAVAIL) check(count, "read its completions");
    for (const fi_cq_msg_entry& entry :
         std::span(entries).first(static_cast<std::size_t>(std::max<ssize_t>(count, 0)))) {
      complete(*static_cast<Slot*>(entry.op_context), entry.len, sink);
    }
    post_waiting();
    if (count > 0) false_alarms_ = 0;
    return count > 0;
  }

  Rest arm() override {
    // Some providers always say that there is more to do, and would never be let sleep.
    constexpr int most_false_alarms = 2;
    const int answer = endpoint_.try_wait();
    trusts_descriptor_ = answer == FI_SUCCESS;
    if (answer == -FI_EAGAIN && false_alarms_ < most_false_alarms) {
      ++false_alarms_;
      return Rest::none;
    }
    if (trusts_descriptor_) false_alarms_ = 0;
    return trusts_descriptor_ && under_way_ == 0 && idle(Slot::Use::receive).empty() ? Rest::sound
                                                                                     : Rest::brief;
  }

  [[nodiscard]] Descriptors descriptors() const noexcept override {
    return {trusts_descriptor_ ? endpoint_.descriptor() : -1, -1};
  }

  bool drain() override {
    closing_ = under_way_ == 0;
    return closing_;
  }

 private:
  [[nodiscard]] std::string provider() const { return endpoint_.info().fabric_attr->prov_name; }
  [[nodiscard]] Path path() const {
    return {fmt::format("libfabric {}.{}", FI_MAJOR(fi_version()), FI_MINOR(fi_version())),
            provider(), endpoint_.info().domain_attr->name};
  }

  std::unique_ptr<Segment> register_memory(std::span<std::byte> bytes, std::uint64_t access) {
    return std::make_unique<FabricSegment>(
        bytes.data(), std::make_unique<Endpoint::Region>(endpoint_, bytes, access));
  }

  IntrusiveQueue<Slot>& idle(Slot::Use use) { return idle_[static_cast<std::size_t>(use)]; }

  /// False when the provider asks for the call to be repeated after a poll.
  static bool accepted(ssize_t result, const char* action, Pe pe) {
    if (result != 0 && result != -FI_EAGAIN) check(result, fmt::format("{} PE {}", action, pe));
    return result == 0;
  }

  [[nodiscard]] std::size_t piece_size(const Slot& slot) const {
    return std::min<std::uint64_t>(slot.local.size(), largest_operation_);
  }

  [[nodiscard]] bool may_post_piece() const {
    return transferring_ < endpoint_.traits().most_transferring;
  }

  bool post_piece(Slot& slot) {
    const iovec local{slot.local.data(), piece_size(slot)};
    const fi_rma_iov remote{slot.remote.base, local.iov_len, slot.remote.key};
    const fi_msg_rma piece{&local, &slot.local_descriptor, 1, peers_.at(slot.pe), &remote,
                           1,      &slot.context,          0};
    // Without FI_DELIVERY_COMPLETE a write may complete before its target can see it.
    const ssize_t result =
        slot.direction == Transfer::Direction::get
            ? fi_readmsg(endpoint_.get(), &piece, FI_COMPLETION)
            : fi_writemsg(endpoint_.get(), &piece, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    if (!accepted(result, "transfer with", slot.pe)) return false;
    slot.sending = local.iov_len;
    transferring_ += slot.sending;
    return true;
  }

  void post_waiting() {
    IntrusiveQueue<Slot>& receives = idle(Slot::Use::receive);
    while (!receives.empty() && accepted(fi_recv(endpoint_.get(), receives.front()->envelope,
                                                 sizeof(Envelope), envelope_region_.descriptor(),
                                                 FI_ADDR_UNSPEC, &receives.front()->context),
                                         "receive on", my_pe_)) {
      receives.pop_front()->is_posted = true;
    }
    IntrusiveQueue<Slot> again = std::exchange(refused_, {});
    while (Slot* slot = again.pop_front()) {
      if (!may_post_piece() || !post_piece(*slot)) refused_.push_back(*slot);
    }
  }

  /// False when the transfer is done.
  bool take_next_piece(Slot& slot) {
    const std::size_t moved = piece_size(slot);
    if (moved < slot.local.size()) {
      slot.remote.base += moved;
      slot.local = slot.local.subspan(moved);
      return true;
    }
    if (slot.direction == Transfer::Direction::get || endpoint_.traits().completes_on_delivery)
      return false;
    // A read cannot pass the write, and so shows that it is visible. The spare envelope takes it.
    slot.direction = Transfer::Direction::get;
    slot.remote.base += moved - 1;
    slot.local = std::span(envelopes_.back().payload).first(1);
    slot.local_descriptor = envelope_region_.descriptor();
    return true;
  }

  void complete(Slot& slot, std::size_t received, CommandSink& sink) {
    (slot.use == Slot::Use::transfer ? transferring_ : sending_) -= slot.sending;
    if (slot.use == Slot::Use::receive) {
      slot.is_posted = false;
      const Envelope& envelope = *slot.envelope;
      sink.on_command(envelope.source, envelope.header,
                      Bytes(envelope.payload).first(received - Envelope::head_size));
    } else if (slot.use == Slot::Use::transfer && take_next_piece(slot)) {
      refused_.push_back(slot);
      return;
    } else {
      if (slot.use == Slot::Use::transfer) slot.completion->on_complete();
      --under_way_;
    }
    idle(slot.use).push_front(slot);
  }

  void report_failure() const {
    fi_cq_err_entry failure{};
    check(fi_cq_readerr(endpoint_.queue(), &failure, 0), "read an error");
    if (closing_) return;  // a peer that has left
    const auto* slot = static_cast<const Slot*>(failure.op_context);
    const bool has_peer = slot != nullptr && slot->use != Slot::Use::receive;
    throw Error(fmt::format(
        "{} lost {}: {} ({})", description(),
        has_peer ? fmt::format("an operation with PE {}", slot->pe) : "a message",
        fi_strerror(failure.err),
        fi_cq_strerror(endpoint_.queue(), failure.prov_errno, failure.err_data, nullptr, 0)));
  }

  const Pe my_pe_;
  const bool may_lend_;
  // Before the endpoint, which uses them until it has closed.
  std::vector<Envelope> envelopes_;
  std::vector<Slot> slots_;
  Endpoint endpoint_;
  const Endpoint::Region envelope_region_;
  const std::uint64_t largest_operation_;
  std::unordered_map<Pe, fi_addr_t> peers_;

  std::array<IntrusiveQueue<Slot>, 3> idle_;
  IntrusiveQueue<Slot> refused_;  // transfers whose next piece has yet to be posted
  std::size_t under_way_ = 0;     // sends and transfers
  std::size_t sending_ = 0;       // the bytes of those sends
  std::size_t transferring_ = 0;  // the bytes of the pieces that have been posted
  int false_alarms_ = 0;
  bool trusts_descriptor_ = false;
  bool closing_ = false;
};

}  // namespace

extern "C" LAMELLAR_EXPORT const NetworkPlugin lamellar_network_plugin{
    LAMELLAR_VERSION,
    [](const NetworkOptions& options) -> std::unique_ptr<NetworkLamella> {
      return std::make_unique<FabricLamella>(options);
    },
    list_providers};

}  // namespace lamellar::detail::fabric
