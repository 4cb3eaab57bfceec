// The UCX plug-in: commands and notified puts are active messages, and transfers are RMA.
#include <ucp/api/ucp.h>

#include <algorithm>
#include <deque>
#include <exception>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/intrusive_queue.hpp>

#include "backends/command_buffer.hpp"
#include "backends/network.hpp"
#include "backends/ucx/ucx.hpp"

namespace lamellar::detail {
namespace {

enum MessageId : std::uint8_t { command_id, put_notify_id };

/// The header of the active message that carries a put_notify.
struct DepositHead {
  std::uint64_t source;
  std::uint64_t header;
  CompletionData payload;
  std::uintptr_t address;
};

using ucx::check;
using ucx::Owned;

class UcxSegment final : public Segment {
 public:
  UcxSegment(ucp_context_h context, ucp_mem_h memory, std::byte* data, std::string key)
      : Segment(data, std::move(key)), context_(context), memory_(memory) {}
  ~UcxSegment() override { ucp_mem_unmap(context_, memory_); }

  [[nodiscard]] ucp_mem_h memory() const noexcept { return memory_; }

 private:
  ucp_context_h context_;
  ucp_mem_h memory_;
};

class UcxLamella final : public NetworkLamella, private NotifyingPutter {
 public:
  explicit UcxLamella(const NetworkOptions& options) : my_pe_(options.my_pe) {
    open_context(options.num_pes);
    open_worker();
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
    return fmt::format("UCX {}", ucp_get_version_string());
  }

  // A key is the block's address and then its packed remote key.
  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    ucp_mem_map_params_t range{};
    range.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    range.address = block.data();
    range.length = block.size();
    ucp_mem_h memory = nullptr;
    if (const ucs_status_t status = ucp_mem_map(context_.get(), &range, &memory);
        status != UCS_OK) {
      throw_unregistered("ucx", block.size(), ucs_status_string(status));
    }
    void* packed = nullptr;
    std::size_t packed_size = 0;
    const ucs_status_t status = ucp_rkey_pack(context_.get(), memory, &packed, &packed_size);
    if (status != UCS_OK) ucp_mem_unmap(context_.get(), memory);
    check(status, "pack a memory key");
    std::string key(reinterpret_cast<const char*>(&range.address), sizeof(std::uint64_t));
    key.append(static_cast<const char*>(packed), packed_size);
    ucp_rkey_buffer_release(packed);
    return std::make_unique<UcxSegment>(context_.get(), memory, block.data(), std::move(key));
  }

  bool transfer(const Transfer& transfer, Completion& completion) override {
    ucp_ep_h peer = endpoint(transfer.pe);
    std::uint64_t remote = 0;
    std::memcpy(&remote, transfer.remote_key.data(), sizeof remote);
    remote += transfer.remote_offset;
    ucp_rkey_h key = nullptr;
    check(ucp_ep_rkey_unpack(peer, &transfer.remote_key[sizeof remote], &key),
          "unpack a memory key");

    Operation& operation = begin(transfer.pe, "transfer with");
    operation.key = key;
    operation.completion = &completion;
    std::byte* const local = transfer.local->data() + transfer.local_offset;
    ucp_request_param_t in_segment{};
    in_segment.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
    in_segment.memh = static_cast<const UcxSegment*>(transfer.local)->memory();

    if (transfer.direction == Transfer::Direction::get) {
      const ucp_request_param_t ending = ends(operation, in_segment);
      track(operation, ucp_get_nbx(peer, local, transfer.size, remote, key, &ending));
      return true;
    }
    // A put completes when its source may be reused; only a flush says that it has arrived.
    ucs_status_ptr_t request = ucp_put_nbx(peer, local, transfer.size, remote, key, &in_segment);
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
    const ucp_request_param_t ending = ends(operation);
    track(operation, UCS_PTR_IS_ERR(request) ? request : ucp_ep_flush_nbx(peer, &ending));
    return true;
  }

  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    ucp_ep_h peer = endpoint(pe);
    Operation& operation = begin(pe, "send to");
    const Bytes bytes = operation.envelope.fill(my_pe_, header, payload);
    ucp_request_param_t eager{};
    eager.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    eager.flags = UCP_AM_SEND_FLAG_EAGER;
    const ucp_request_param_t ending = ends(operation, eager);
    track(operation,
          ucp_am_send_nbx(peer, command_id, nullptr, 0, bytes.data(), bytes.size(), &ending));
    return true;
  }

  [[nodiscard]] Capabilities capabilities(Pe /*pe*/) noexcept override { return {.putter = this}; }

  // Not a put, for which both sides would have to register; UCX does that where it pays.
  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override {
    ucp_ep_h peer = endpoint(bytes.pe);
    Operation& operation = begin(bytes.pe, "send to");
    operation.completion = &completion;
    operation.head = {my_pe_, header, payload, bytes.remote};
    const ucp_request_param_t ending = ends(operation);
    track(operation, ucp_am_send_nbx(peer, put_notify_id, &operation.head, sizeof operation.head,
                                     bytes.local.data(), bytes.local.size(), &ending));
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
    ucp_ep_h endpoint = nullptr;  ///< Made on first use.
  };

  /// What must outlive the call that starts a send, a transfer or a flush.
  struct Operation {
    UcxLamella* owner = nullptr;
    Operation* next = nullptr;
    Pe pe = 0;
    const char* action = nullptr;
    ucp_rkey_h key = nullptr;
    Completion* completion = nullptr;
    DepositHead head{};
    Envelope envelope{};
  };

  void open_context(std::size_t num_pes) {
    ucp_config_t* raw_config = nullptr;
    check(ucp_config_read(nullptr, nullptr, &raw_config), "read its UCX_* settings");
    const Owned<ucp_config_t*, ucp_config_release> config(raw_config);
    ucp_params_t needs{};
    needs.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
    needs.estimated_num_eps = num_pes;  // by which it chooses transports that scale
    needs.features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP;
    ucp_context_h context = nullptr;
    check(ucp_init(&needs, config.get(), &context), "start (see UCX_TLS and UCX_NET_DEVICES)");
    context_.reset(context);
  }

  void open_worker() {
    ucp_worker_params_t needs{};
    needs.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    needs.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context_.get(), &needs, &worker), "create a worker");
    worker_.reset(worker);
    ucp_worker_attr_t granted{};
    granted.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE | UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER;
    check(ucp_worker_query(worker, &granted), "describe its worker");
    if (granted.thread_mode == UCS_THREAD_MODE_SINGLE)
      throw Error("ucx allows only one thread; build it with --enable-mt");
    if (granted.max_am_header < sizeof(DepositHead)) {
      throw Error(
          fmt::format("ucx allows a message {} bytes of header, and {} are needed; raise its "
                      "transports' SEG_SIZE settings",
                      granted.max_am_header, sizeof(DepositHead)));
    }
    check(ucp_worker_get_efd(worker, &descriptor_), "give a descriptor to sleep on");

    set_handler(command_id, on_message);
    set_handler(put_notify_id, on_put_notify);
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
    check(ucp_ep_create(worker_.get(), &peer, &known.endpoint),
          fmt::format("reach PE {} (see UCX_TLS and UCX_NET_DEVICES)", pe));
    return known.endpoint;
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

  static ucs_status_t on_put_notify(void* argument, const void* header, std::size_t /*header_size*/,
                                    void* data, std::size_t size,
                                    const ucp_am_recv_param_t* how) noexcept {
    auto& self = *static_cast<UcxLamella*>(argument);
    DepositHead head{};
    std::memcpy(&head, header, sizeof head);
    void* const place = reinterpret_cast<void*>(head.address);  // NOLINT(*-no-int-to-ptr)
    Operation& operation = self.begin(head.source, "receive from");
    operation.head = head;
    if ((how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
      std::memcpy(place, data, size);
      self.end_landing(operation, UCS_OK);
      return UCS_OK;
    }
    ucp_request_param_t ending = ends(operation);
    ending.cb.recv_am = [](void* request, ucs_status_t status, std::size_t /*size*/, void* landed) {
      auto& ended = *static_cast<Operation*>(landed);
      ended.owner->end_landing(ended, status);
      ucp_request_free(request);
    };
    ucs_status_ptr_t request = ucp_am_recv_data_nbx(self.worker_.get(), data, place, size, &ending);
    if (!UCS_PTR_IS_PTR(request)) self.end_landing(operation, UCS_PTR_STATUS(request));
    return UCS_INPROGRESS;
  }

  void end_landing(Operation& operation, ucs_status_t status) noexcept {
    const DepositHead& head = operation.head;
    if (status == UCS_OK) arrivals_.push(head.source, head.header, head.payload);
    end(operation, status);
  }

  Operation& begin(Pe pe, const char* action) {
    Operation* operation = spare_.pop_front();
    if (operation == nullptr) operation = &operations_.emplace_back();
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
    parameters.cb.send = [](void* request, ucs_status_t status, void* user_data) {
      auto& ended = *static_cast<Operation*>(user_data);
      ended.owner->end(ended, status);
      ucp_request_free(request);
    };
    return parameters;
  }

  void track(Operation& operation, ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) end(operation, UCS_PTR_STATUS(request));
    if (error_) std::rethrow_exception(error_);
  }

  void end(Operation& operation, ucs_status_t status) noexcept {
    if (ucp_rkey_h key = std::exchange(operation.key, nullptr)) ucp_rkey_destroy(key);
    Completion* const completion = std::exchange(operation.completion, nullptr);
    if (status != UCS_OK) {
      error_ = std::make_exception_ptr(Error(fmt::format(
          "ucx cannot {} PE {}: {}", operation.action, operation.pe, ucs_status_string(status))));
    } else if (completion != nullptr) {
      completion->on_complete();
    }
    --under_way_;
    spare_.push_front(operation);
  }

  const Pe my_pe_;
  std::unordered_map<Pe, Peer> peers_;
  CommandBuffer arrivals_;
  std::deque<Operation> operations_;
  IntrusiveQueue<Operation> spare_;
  std::size_t under_way_ = 0;
  std::exception_ptr error_;
  bool flushed_ = false;
  int descriptor_ = -1;

  // Last, as destroying the worker may call back.
  Owned<ucp_context_h, ucp_cleanup> context_;
  Owned<ucp_worker_h, ucp_worker_destroy> worker_;
};

}  // namespace

extern "C" LAMELLAR_EXPORT const NetworkPlugin lamellar_network_plugin{
    LAMELLAR_VERSION,
    [](const NetworkOptions& options) -> std::unique_ptr<NetworkLamella> {
      return std::make_unique<UcxLamella>(options);
    },
    ucx::list_devices};

}  // namespace lamellar::detail
