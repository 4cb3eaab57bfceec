// The UCX plug-in: commands and notified puts are active messages, and transfers are RMA.
#include <ucp/api/ucp.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/intrusive_queue.hpp>

#include "backends/command_buffer.hpp"
#include "backends/network.hpp"
#include "backends/ucx/remote_keys.hpp"
#include "backends/ucx/ucx.hpp"

namespace lamellar::detail {
namespace {

enum MessageId : std::uint8_t { command_id, put_id, put_ack_id };

/// The header of one piece of a put that goes by active messages. Once all the pieces of a round
/// have landed, their target delivers the command, or else acknowledges them.
struct PutHead {
  std::uint64_t source;
  std::uint64_t round;  ///< Counts those of the source.
  std::uint64_t round_size;
  std::uint64_t address;
  std::uint32_t operation;
  std::uint32_t has_command;
  std::uint64_t header;
  CompletionData payload;
};

// Over TCP a round's pieces get shorter towards its end, as both sides wait while the last one
// lands. Each but the last fills whole packets of 64 KiB, headers included.
constexpr std::size_t largest_round = std::size_t{3} << 20;
constexpr std::size_t packet_size = (std::size_t{64} << 10) - 256;
constexpr std::size_t largest_piece = 4 * packet_size;
constexpr std::size_t most_pieces = largest_round / largest_piece + 4;

using ucx::check;

class UcxSegment final : public Segment {
 public:
  struct Unmap {
    void operator()(ucp_mem_h memory) const noexcept { ucp_mem_unmap(context, memory); }
    ucp_context_h context;
  };
  using Memory = std::unique_ptr<ucp_mem, Unmap>;

  UcxSegment(Memory memory, std::byte* data, std::string key)
      : Segment(data, std::move(key)), memory_(std::move(memory)) {}

  [[nodiscard]] ucp_mem_h memory() const noexcept { return memory_.get(); }

 private:
  Memory memory_;
};

class UcxLamella final : public NetworkLamella, private NotifyingPutter {
 public:
  explicit UcxLamella(const NetworkOptions& options) : my_pe_(options.my_pe) {
    open_context(options.num_pes);
    open_worker();
  }

  // Keys must go before the worker.
  ~UcxLamella() override {
    for (Operation& operation : operations_) operation.key.reset();
  }

  [[nodiscard]] std::string address() const override {
    ucp_worker_attr_t worker{};
    worker.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    check(ucp_worker_query(worker_.get(), &worker), "give its address");
    std::string address(reinterpret_cast<const char*>(worker.address), worker.address_length);
    ucp_worker_release_address(worker_.get(), worker.address);
    return address;
  }

  void connect(Pe pe, const std::string& address) override { peers_[pe].address = address; }

  [[nodiscard]] std::string description() const override {
    return fmt::format("{} on {} ({})", library(), ucx::devices_of(context_.get()), settings_);
  }

  [[nodiscard]] Path path_to(Pe pe) override {
    const ucx::Lanes lanes = ucx::lanes_of(endpoint(pe));
    return {library(), lanes.transport, lanes.device};
  }

  // A key is the block's address and then its packed remote key.
  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    std::byte* const data = block.data();
    UcxSegment::Memory memory = map_memory({data, block.size()}, UCP_MEM_MAP_PROT_LOCAL_WRITE |
                                                                     UCP_MEM_MAP_PROT_REMOTE_READ |
                                                                     UCP_MEM_MAP_PROT_REMOTE_WRITE);
    void* packed = nullptr;
    std::size_t packed_size = 0;
    check(ucp_rkey_pack(context_.get(), memory.get(), &packed, &packed_size), "pack a memory key");
    const Owned<void*, ucp_rkey_buffer_release> owned(packed);
    std::string key(reinterpret_cast<const char*>(&data), sizeof(std::uint64_t));
    key.append(static_cast<const char*>(packed), packed_size);
    return std::make_unique<UcxSegment>(std::move(memory), data, std::move(key));
  }

  std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                          Transfer::Direction direction) override {
    const unsigned writes =
        direction == Transfer::Direction::get ? UCP_MEM_MAP_PROT_LOCAL_WRITE : 0;
    return std::make_unique<UcxSegment>(map_memory(bytes, writes), bytes.data(), std::string());
  }

  bool transfer(const Transfer& transfer, Completion& completion) override {
    ucp_ep_h peer = endpoint(transfer.pe);
    Operation& operation = begin(transfer.pe, "transfer with");
    operation.completion = &completion;
    operation.local = {transfer.local->data() + transfer.local_offset, transfer.size};
    std::memcpy(&operation.remote, transfer.remote_key.data(), sizeof operation.remote);
    operation.remote += transfer.remote_offset;
    const bool gets = transfer.direction == Transfer::Direction::get;
    if (transfer.size == 0 || (!gets && is_all_tcp(transfer.pe))) {
      operation.head.has_command = 0;
      operation.next_step = &UcxLamella::put_by_pieces;
      track(operation, nullptr);
      return true;
    }
    operation.key = keys_.unpack(peer, transfer.remote_key.substr(sizeof operation.remote));
    ucp_request_param_t in_segment{};
    in_segment.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
    in_segment.memh = static_cast<const UcxSegment*>(transfer.local)->memory();
    const ucp_request_param_t ending = ends(operation, in_segment);
    std::byte* const local = operation.local.data();
    ucp_rkey_h key = operation.key.get();
    if (!gets) operation.next_step = &UcxLamella::flush_put;
    track(operation, gets
                         ? ucp_get_nbx(peer, local, transfer.size, operation.remote, key, &ending)
                         : ucp_put_nbx(peer, local, transfer.size, operation.remote, key, &ending));
    return true;
  }

  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    ucp_ep_h peer = endpoint(pe);
    Operation& operation = begin(pe, "send to");
    const Bytes bytes = operation.envelope.fill(my_pe_, header, payload);
    const ucp_request_param_t ending = ends(operation, with_flags(UCP_AM_SEND_FLAG_EAGER));
    track(operation,
          ucp_am_send_nbx(peer, command_id, nullptr, 0, bytes.data(), bytes.size(), &ending));
    return true;
  }

  [[nodiscard]] Capabilities capabilities(Pe /*pe*/) noexcept override { return {.putter = this}; }

  // Not a put, for which both sides would have to register; UCX does that where it pays. Over TCP
  // its rendezvous would take four more messages, which cost more than the copy that they save.
  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override {
    endpoint(bytes.pe);  // which the steps take for granted
    const bool by_pieces = is_all_tcp(bytes.pe) && !bytes.local.empty();
    Operation& operation = begin(bytes.pe, "send to");
    operation.completion = &completion;
    operation.local = bytes.local;
    operation.remote = bytes.remote;
    operation.head.has_command = 1;
    operation.head.header = header;
    operation.head.payload = payload;
    operation.next_step = by_pieces ? &UcxLamella::put_by_pieces : &UcxLamella::put_whole;
    track(operation, nullptr);
  }

  bool poll(CommandSink& sink) override {
    const bool progressed = ucp_worker_progress(worker_.get()) != 0;
    if (error_) std::rethrow_exception(error_);
    return arrivals_.deliver(sink) || progressed;
  }

  Rest arm() override {
    if (!arrivals_.empty() || error_) return Rest::none;
    const ucs_status_t status = ucp_worker_arm(worker_.get());
    if (status == UCS_ERR_BUSY) return Rest::none;
    check(status, "wait for events");
    // Verbs raises no event for a completion that came before the arming, and UCX does not look.
    if (ucp_worker_progress(worker_.get()) != 0 || !arrivals_.empty()) return Rest::none;
    return under_way_ == 0 ? Rest::sound : Rest::brief;
  }

  [[nodiscard]] Descriptors descriptors() const noexcept override { return {descriptor_, -1}; }

  // Endpoints are not closed one by one: when all PEs do that together, some closes fail aloud.
  bool drain() override {
    if (under_way_ == 0 && !std::exchange(flushed_, true)) {
      Operation& operation = begin(my_pe_, "flush");
      const ucp_request_param_t ending = ends(operation);
      track(operation, ucp_worker_flush_nbx(worker_.get(), &ending));
    }
    return under_way_ == 0;
  }

 private:
  struct Peer {
    std::string address;
    ucp_ep_h endpoint = nullptr;     ///< Made on first use.
    std::optional<bool> is_all_tcp;  ///< Asked on the first put.
  };

  /// What must outlive the call that starts a send, a transfer or a flush.
  struct Operation {
    UcxLamella* owner = nullptr;
    Operation* next = nullptr;
    Pe pe = 0;
    std::uint32_t index = 0;
    const char* action = nullptr;
    /// The requests and acknowledgements of its current step that have yet to end.
    std::size_t pending = 0;
    void (UcxLamella::*next_step)(Operation&) = nullptr;
    Completion* completion = nullptr;
    // Of a transfer or a put_notify.
    std::span<std::byte> local;
    std::uint64_t remote = 0;
    ucx::RemoteKeys::Key key;
    PutHead head{};  ///< Of its round, or of the piece that it receives.
    std::array<PutHead, most_pieces> piece_heads{};

    Envelope envelope{};
  };

  static std::string library() { return fmt::format("UCX {}", ucp_get_version_string()); }

  static std::string setting(const char* name) {
    const char* const value = std::getenv(name);
    return fmt::format("{}={}", name, value != nullptr ? value : "all");
  }

  static ucp_request_param_t with_flags(unsigned flags) {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = flags;
    return parameters;
  }

  void open_context(std::size_t num_pes) {
    ucp_config_t* raw_config = nullptr;
    check(ucp_config_read(nullptr, nullptr, &raw_config), "read its UCX_* settings");
    const Owned<ucp_config_t*, ucp_config_release> config(raw_config);
    ucp_params_t needs{};
    needs.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                       UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    needs.mt_workers_shared = 1;        // so that any thread may register memory
    needs.estimated_num_eps = num_pes;  // by which it chooses transports that scale
    needs.features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP;
    ucp_context_h context = nullptr;
    check(ucp_init(&needs, config.get(), &context), "start with " + settings_);
    context_.reset(context);
  }

  void open_worker() {
    ucp_worker_params_t needs{};
    needs.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    needs.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context_.get(), &needs, &worker),
          "open " + ucx::devices_of(context_.get()));
    worker_.reset(worker);
    ucp_worker_attr_t granted{};
    granted.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE | UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER;
    check(ucp_worker_query(worker, &granted), "describe its worker");
    if (granted.thread_mode == UCS_THREAD_MODE_SINGLE)
      throw Error("ucx allows only one thread; build it with --enable-mt");
    if (granted.max_am_header < sizeof(PutHead)) {
      throw Error(
          fmt::format("ucx allows a message {} bytes of header, and {} are needed; raise its "
                      "transports' SEG_SIZE settings",
                      granted.max_am_header, sizeof(PutHead)));
    }
    check(ucp_worker_get_efd(worker, &descriptor_), "give a descriptor to sleep on");

    set_handler(command_id, on_message);
    set_handler(put_id, on_put);
    set_handler(put_ack_id, on_put_ack);
  }

  void set_handler(MessageId id, ucp_am_recv_callback_t callback) {
    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                         UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.id = id;
    handler.flags = UCP_AM_FLAG_WHOLE_MSG;
    handler.cb = callback;
    handler.arg = this;
    check(ucp_worker_set_am_recv_handler(worker_.get(), &handler), "receive active messages");
  }

  // Without UCX's peer error mode, which would rule out transports; liveness finds dead PEs.
  ucp_ep_h endpoint(Pe pe) {
    Peer& known = peers_.at(pe);
    if (known.endpoint != nullptr) return known.endpoint;
    ucp_ep_params_t peer{};
    peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    peer.address = reinterpret_cast<const ucp_address_t*>(known.address.data());
    check(ucp_ep_create(worker_.get(), &peer, &known.endpoint), fmt::format("reach PE {}", pe));
    return known.endpoint;
  }

  bool is_all_tcp(Pe pe) {
    std::optional<bool>& known = peers_.at(pe).is_all_tcp;
    if (!known) known = ucx::lanes_of(endpoint(pe)).is_all_tcp;
    return *known;
  }

  /// With memory events on, UCX keeps the registration until the memory is freed.
  [[nodiscard]] UcxSegment::Memory map_memory(std::span<std::byte> bytes, unsigned access) const {
    ucp_mem_map_params_t range{};
    range.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                       UCP_MEM_MAP_PARAM_FIELD_PROT;
    range.address = bytes.data();
    range.length = bytes.size();
    range.prot = UCP_MEM_MAP_PROT_LOCAL_READ | access;
    ucp_mem_h memory = nullptr;
    if (const ucs_status_t status = ucp_mem_map(context_.get(), &range, &memory); status != UCS_OK)
      throw_unregistered("ucx", bytes.size(), ucs_status_string(status));
    return {memory, {context_.get()}};
  }

  // A put completes when its source may be reused, and a flush when the target's card has the
  // bytes. Only a read behind them shows that they have also crossed that host's bus.

  void flush_put(Operation& operation) noexcept {
    operation.next_step = &UcxLamella::read_behind_put;
    const ucp_request_param_t ending = ends(operation);
    add_request(operation, ucp_ep_flush_nbx(peers_.at(operation.pe).endpoint, &ending));
  }

  void read_behind_put(Operation& operation) noexcept {
    const ucp_request_param_t ending = ends(operation);
    add_request(operation, ucp_get_nbx(peers_.at(operation.pe).endpoint, &operation.envelope, 1,
                                       operation.remote + operation.local.size() - 1,
                                       operation.key.get(), &ending));
  }

  void begin_round(Operation& operation, std::size_t size) noexcept {
    operation.head.source = my_pe_;
    operation.head.round = ++rounds_;
    operation.head.round_size = size;
    operation.head.operation = operation.index;
  }

  /// Sends the next bytes. `head` must stay until they have left.
  void send_piece(Operation& operation, PutHead& head, std::size_t size, unsigned flags) noexcept {
    head.address = operation.remote;
    const ucp_request_param_t ending = ends(operation, with_flags(flags));
    add_request(operation, ucp_am_send_nbx(peers_.at(operation.pe).endpoint, put_id, &head,
                                           sizeof head, operation.local.data(), size, &ending));
    operation.remote += size;
    operation.local = operation.local.subspan(size);
  }

  void put_whole(Operation& operation) noexcept {
    begin_round(operation, operation.local.size());
    send_piece(operation, operation.head, operation.local.size(), 0);
  }

  /// Sends one round. UCX's own emulation of a put copies each piece at the sender too.
  void put_by_pieces(Operation& operation) noexcept {
    if (operation.local.empty()) return;
    begin_round(operation, std::min(operation.local.size(), largest_round));
    PutHead round = operation.head;
    if (round.round_size != operation.local.size()) round.has_command = 0;
    if (round.has_command == 0) ++operation.pending;  // for the acknowledgement
    operation.next_step = &UcxLamella::put_by_pieces;
    PutHead* head = operation.piece_heads.data();
    for (std::size_t left = round.round_size; left != 0; ++head) {
      const std::size_t packets = std::max<std::size_t>(left / 4 * 3 / packet_size, 1);
      const std::size_t size = std::min({left, packets * packet_size, largest_piece});
      send_piece(operation, *head = round, size, UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_REPLY);
      left -= size;
    }
  }

  static ucs_status_t on_put(void* argument, const void* header, std::size_t /*header_size*/,
                             void* data, std::size_t size,
                             const ucp_am_recv_param_t* how) noexcept {
    auto& self = *static_cast<UcxLamella*>(argument);
    PutHead head{};
    std::memcpy(&head, header, sizeof head);
    void* const place = reinterpret_cast<void*>(head.address);  // NOLINT(*-no-int-to-ptr)
    Operation& operation = self.begin(head.source, "receive from");
    operation.head = head;
    if ((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) {
      operation.next_step = &UcxLamella::notify;
      ucp_request_param_t ending = ends(operation);
      ending.cb.recv_am = [](void* request, ucs_status_t status, std::size_t /*size*/,
                             void* landed) { on_request_end(request, status, landed); };
      ucs_status_ptr_t request =
          ucp_am_recv_data_nbx(self.worker_.get(), data, place, size, &ending);
      if (!UCS_PTR_IS_PTR(request)) self.end(operation, UCS_PTR_STATUS(request));
      return UCS_INPROGRESS;
    }
    std::memcpy(place, data, size);
    if (self.ends_round(head, size))
      head.has_command != 0 ? self.notify(operation) : self.acknowledge(operation, how->reply_ep);
    self.end(operation, UCS_OK);
    return UCS_OK;
  }

  /// Counts a piece that has landed. Those of a round may come in any order.
  bool ends_round(const PutHead& head, std::size_t size) {
    const std::pair round(head.source, head.round);
    return (landed_[round] += size) == head.round_size && landed_.erase(round) != 0;
  }

  void notify(Operation& operation) noexcept {
    arrivals_.push(operation.head.source, operation.head.header, operation.head.payload);
  }

  void acknowledge(Operation& operation, ucp_ep_h source) noexcept {
    const std::uint32_t& theirs = operation.head.operation;
    const ucp_request_param_t ending = ends(operation);
    add_request(operation,
                ucp_am_send_nbx(source, put_ack_id, &theirs, sizeof theirs, nullptr, 0, &ending));
  }

  static ucs_status_t on_put_ack(void* argument, const void* header, std::size_t /*header_size*/,
                                 void* /*data*/, std::size_t /*size*/,
                                 const ucp_am_recv_param_t* /*how*/) noexcept {
    auto& self = *static_cast<UcxLamella*>(argument);
    std::uint32_t index = 0;
    std::memcpy(&index, header, sizeof index);
    self.end(self.operations_.at(index), UCS_OK);
    return UCS_OK;
  }

  // It is also called inside a send to this same PE, so it only keeps the command.
  static ucs_status_t on_message(void* self, const void* /*header*/, std::size_t /*header_size*/,
                                 void* data, std::size_t size,
                                 const ucp_am_recv_param_t* /*how*/) noexcept {
    std::array<std::uint64_t, 2> head{};
    std::memcpy(head.data(), data, Envelope::head_size);
    const Bytes bytes(static_cast<const std::byte*>(data), size);
    static_cast<UcxLamella*>(self)->arrivals_.push(head[0], head[1],
                                                   bytes.subspan(Envelope::head_size));
    return UCS_OK;
  }

  Operation& begin(Pe pe, const char* action) {
    Operation* operation = spare_.pop_front();
    if (operation == nullptr) {
      operation = &operations_.emplace_back();
      operation->index = static_cast<std::uint32_t>(operations_.size() - 1);
    }
    operation->pending = 1;
    operation->owner = this;
    operation->pe = pe;
    operation->action = action;
    ++under_way_;
    return *operation;
  }

  /// Adds the callback that ends the operation, for the case that it does not end at once.
  static ucp_request_param_t ends(Operation& operation, ucp_request_param_t parameters = {}) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    parameters.user_data = &operation;
    parameters.cb.send = on_request_end;
    return parameters;
  }

  static void on_request_end(void* request, ucs_status_t status, void* operation) noexcept {
    auto& ended = *static_cast<Operation*>(operation);
    ended.owner->end(ended, status);
    ucp_request_free(request);
  }

  /// For the request that `begin` has counted.
  void track(Operation& operation, ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) end(operation, UCS_PTR_STATUS(request));
    if (error_) std::rethrow_exception(error_);
  }

  /// For a further one, while the operation is kept from ending.
  void add_request(Operation& operation, ucs_status_ptr_t request) noexcept {
    if (UCS_PTR_IS_PTR(request)) ++operation.pending;
    if (UCS_PTR_IS_ERR(request)) note_failure(operation, UCS_PTR_STATUS(request));
  }

  void note_failure(const Operation& operation, ucs_status_t status) noexcept {
    error_ = std::make_exception_ptr(Error(fmt::format("ucx cannot {} PE {}: {}", operation.action,
                                                       operation.pe, ucs_status_string(status))));
  }

  /// Ends one request of the operation. After the last it takes its next step, or is done.
  void end(Operation& operation, ucs_status_t status) noexcept {
    if (status != UCS_OK) note_failure(operation, status);
    while (operation.pending == 1 && operation.next_step != nullptr && !error_)
      (this->*std::exchange(operation.next_step, nullptr))(operation);
    if (--operation.pending != 0) return;
    operation.key.reset();
    Completion* const completion = std::exchange(operation.completion, nullptr);
    if (completion != nullptr && !error_) completion->on_complete();
    --under_way_;
    spare_.push_front(operation);
  }

  const Pe my_pe_;
  const std::string settings_ = setting("UCX_TLS") + ' ' + setting("UCX_NET_DEVICES");
  std::unordered_map<Pe, Peer> peers_;
  CommandBuffer arrivals_;
  std::deque<Operation> operations_;
  IntrusiveQueue<Operation> spare_;
  /// The bytes that have come of each round of a peer's put.
  std::map<std::pair<Pe, std::uint64_t>, std::size_t> landed_;
  std::uint64_t rounds_ = 0;
  std::size_t under_way_ = 0;
  std::exception_ptr error_;
  bool flushed_ = false;
  int descriptor_ = -1;

  // After the rest, as destroying the worker may call back.
  Owned<ucp_context_h, ucp_cleanup> context_;
  Owned<ucp_worker_h, ucp_worker_destroy> worker_;
  ucx::RemoteKeys keys_;
};

}  // namespace

extern "C" LAMELLAR_EXPORT const NetworkPlugin lamellar_network_plugin{
    LAMELLAR_VERSION,
    [](const NetworkOptions& options) -> std::unique_ptr<NetworkLamella> {
      return std::make_unique<UcxLamella>(options);
    },
    ucx::list_devices};

}  // namespace lamellar::detail
