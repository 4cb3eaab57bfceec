// The UCX plug-in: commands are active messages, and transfers are RMA.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include "backends/command_buffer.hpp"
#include "backends/network.hpp"
#include "backends/ucx/am_puts.hpp"
#include "backends/ucx/operations.hpp"
#include "backends/ucx/remote_keys.hpp"
#include "backends/ucx/ucx.hpp"

namespace lamellar::detail {
namespace {

using ucx::check;
using ucx::Operation;

// A put completes when its source may be reused, and a flush when the target's card has the
// bytes. Only a read behind them shows that they have also crossed that host's bus.

void read_behind_put(Operation& operation) noexcept {
  const ucp_request_param_t ending = operation.ending();
  operation.add_request(ucp_get_nbx(operation.endpoint, &operation.envelope, 1,
                                    operation.remote + operation.local.size() - 1,
                                    operation.key.get(), &ending));
}

void flush_put(Operation& operation) noexcept {
  operation.next_step = read_behind_put;
  const ucp_request_param_t ending = operation.ending();
  operation.add_request(ucp_ep_flush_nbx(operation.endpoint, &ending));
}

/// Has the kernel add 0 to the word at that address, which fails where a store would be a fault.
bool is_writable(const void* address) noexcept {
  const std::uintptr_t word = reinterpret_cast<std::uintptr_t>(address) / 4 * 4;
  const std::uint32_t unused = 0;
  return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, nullptr, word,
                 FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0 ||
         errno != EFAULT;
}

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

class UcxLamella final : public NetworkLamella, private NotifyingPutter, private Lender {
 public:
  explicit UcxLamella(const NetworkOptions& options)
      : my_pe_(options.my_pe), may_lend_(options.may_lend) {
    open_context(options.num_pes);
    has_card_ = ucx::devices_of(context_.get()).find(':') != std::string::npos;  // before a port
    open_worker();
  }

  // Keys must go before the worker.
  ~UcxLamella() override { operations_.release_keys(); }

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
    const ucx::Lanes lanes = ucx::lanes_of(reach(pe).endpoint);
    return {library(), lanes.transport, lanes.device};
  }

  std::unique_ptr<Segment> expose(const HeapBlock& block) override {
    return with_key({block.data(), block.size()}, UCP_MEM_MAP_PROT_LOCAL_WRITE |
                                                      UCP_MEM_MAP_PROT_REMOTE_READ |
                                                      UCP_MEM_MAP_PROT_REMOTE_WRITE);
  }

  std::unique_ptr<Segment> lend(std::span<std::byte> bytes) override {
    return with_key(bytes, UCP_MEM_MAP_PROT_REMOTE_READ);
  }

  std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                          Transfer::Direction direction) override {
    const unsigned writes =
        direction == Transfer::Direction::get ? UCP_MEM_MAP_PROT_LOCAL_WRITE : 0;
    return std::make_unique<UcxSegment>(map_memory(bytes, writes), bytes.data(), std::string());
  }

  bool transfer(const Transfer& transfer, Completion& completion) override {
    Peer& peer = reach(transfer.pe);
    Operation& operation = operations_.begin(transfer.pe, "transfer with");
    operation.endpoint = peer.endpoint;
    operation.completion = &completion;
    operation.local = {transfer.local->data() + transfer.local_offset, transfer.size};
    std::memcpy(&operation.remote, transfer.remote_key.data(), sizeof operation.remote);
    operation.remote += transfer.remote_offset;
    const bool gets = transfer.direction == Transfer::Direction::get;
    if (transfer.size == 0 || (!gets && peer.is_all_tcp())) {
      operation.head.source = my_pe_;
      operation.head.has_command = 0;
      operation.next_step = ucx::put_by_pieces;
      operations_.track(operation, nullptr);
      return true;
    }
    operation.key =
        keys_.unpack(peer.endpoint, transfer.remote_key.substr(sizeof operation.remote));
    ucp_request_param_t in_segment{};
    in_segment.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
    in_segment.memh = static_cast<const UcxSegment*>(transfer.local)->memory();
    const ucp_request_param_t ending = operation.ending(in_segment);
    std::byte* const local = operation.local.data();
    ucp_rkey_h key = operation.key.get();
    if (!gets) operation.next_step = flush_put;
    operations_.track(
        operation,
        gets ? ucp_get_nbx(peer.endpoint, local, transfer.size, operation.remote, key, &ending)
             : ucp_put_nbx(peer.endpoint, local, transfer.size, operation.remote, key, &ending));
    return true;
  }

  bool send(Pe pe, std::uint64_t header, Bytes payload) override {
    ucp_ep_h peer = reach(pe).endpoint;
    Operation& operation = operations_.begin(pe, "send to");
    const Bytes bytes = operation.envelope.fill(my_pe_, header, payload);
    const ucp_request_param_t ending = operation.ending(ucx::with_flags(UCP_AM_SEND_FLAG_EAGER));
    operations_.track(operation, ucp_am_send_nbx(peer, ucx::command_id, nullptr, 0, bytes.data(),
                                                 bytes.size(), &ending));
    return true;
  }

  // UCX's own rendezvous would serve neither. Over TCP its four more messages cost as much as the
  // copy that they save, and it aborts if a card refuses the memory.
  [[nodiscard]] Capabilities capabilities(Pe /*pe*/) noexcept override {
    if (!may_lend_) return {};
    if (!has_card_) return {.putter = this};
    return {.lender = this, .merges_registrations = true};
  }

  void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                  const CompletionData& payload) override {
    const Peer& peer = reach(bytes.pe);
    Operation& operation = operations_.begin(bytes.pe, "send to");
    operation.endpoint = peer.endpoint;
    operation.completion = &completion;
    operation.local = bytes.local;
    operation.remote = bytes.remote;
    operation.head.source = my_pe_;
    operation.head.has_command = 1;
    operation.head.header = header;
    operation.head.payload = payload;
    operation.next_step = ucx::put_by_pieces;
    operations_.track(operation, nullptr);
  }

  bool poll(CommandSink& sink) override {
    const bool progressed = ucp_worker_progress(worker_.get()) != 0;
    operations_.throw_if_failed();
    return arrivals_.deliver(sink) || progressed;
  }

  Rest arm() override {
    if (!arrivals_.empty() || operations_.has_failed()) return Rest::none;
    const ucs_status_t status = ucp_worker_arm(worker_.get());
    if (status == UCS_ERR_BUSY) return Rest::none;
    check(status, "wait for events");
    // Verbs raises no event for a completion that came before the arming, and UCX does not look.
    if (ucp_worker_progress(worker_.get()) != 0 || !arrivals_.empty()) return Rest::none;
    return operations_.is_idle() ? Rest::sound : Rest::brief;
  }

  [[nodiscard]] Descriptors descriptors() const noexcept override { return {descriptor_, -1}; }

  // Endpoints are not closed one by one: when all PEs do that together, some closes fail aloud.
  bool drain() override {
    if (operations_.is_idle() && !std::exchange(flushed_, true)) {
      Operation& operation = operations_.begin(my_pe_, "flush");
      const ucp_request_param_t ending = operation.ending();
      operations_.track(operation, ucp_worker_flush_nbx(worker_.get(), &ending));
    }
    return operations_.is_idle();
  }

 private:
  struct Peer {
    bool is_all_tcp() {
      if (!all_tcp) all_tcp = ucx::lanes_of(endpoint).is_all_tcp;
      return *all_tcp;
    }

    std::string address;
    ucp_ep_h endpoint = nullptr;  ///< Made on first use.
    std::optional<bool> all_tcp;  ///< Asked on the first put.
  };

  static std::string library() { return fmt::format("UCX {}", ucp_get_version_string()); }

  static std::string setting(const char* name) {
    const char* const value = std::getenv(name);
    return fmt::format("{}={}", name, value != nullptr ? value : "all");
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
    if (granted.max_am_header < sizeof(ucx::PutHead)) {
      throw Error(
          fmt::format("ucx allows a message {} bytes of header, and {} are needed; raise its "
                      "transports' SEG_SIZE settings",
                      granted.max_am_header, sizeof(ucx::PutHead)));
    }
    check(ucp_worker_get_efd(worker, &descriptor_), "give a descriptor to sleep on");

    ucx::set_handler(worker, ucx::command_id, this, on_message);
    put_receiver_.listen(worker);
  }

  // Without UCX's peer error mode, which would rule out transports; liveness finds dead PEs.
  Peer& reach(Pe pe) {
    Peer& known = peers_.at(pe);
    if (known.endpoint != nullptr) return known;
    ucp_ep_params_t peer{};
    peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    peer.address = reinterpret_cast<const ucp_address_t*>(known.address.data());
    check(ucp_ep_create(worker_.get(), &peer, &known.endpoint), fmt::format("reach PE {}", pe));
    return known;
  }

  /// The key is the address and then the packed remote key.
  [[nodiscard]] std::unique_ptr<Segment> with_key(std::span<std::byte> bytes,
                                                  unsigned access) const {
    std::byte* const data = bytes.data();
    UcxSegment::Memory memory = map_memory(bytes, access);
    void* packed = nullptr;
    std::size_t packed_size = 0;
    check(ucp_rkey_pack(context_.get(), memory.get(), &packed, &packed_size), "pack a memory key");
    const Owned<void*, ucp_rkey_buffer_release> owned(packed);
    std::string key(reinterpret_cast<const char*>(&data), sizeof(std::uint64_t));
    key.append(static_cast<const char*>(packed), packed_size);
    return std::make_unique<UcxSegment>(std::move(memory), data, std::move(key));
  }

  /// With memory events on, UCX keeps the registration until the memory is freed.
  [[nodiscard]] UcxSegment::Memory map_memory(std::span<std::byte> bytes, unsigned access) const {
    // UCX always asks a card for writes too, and would log every refusal.
    if (has_card_ && (access & UCP_MEM_MAP_PROT_LOCAL_WRITE) == 0 && !is_writable(bytes.data()))
      throw OutOfMemory("ucx cannot register memory that is read-only");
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

  const Pe my_pe_;
  const bool may_lend_;
  bool has_card_ = false;
  const std::string settings_ = setting("UCX_TLS") + ' ' + setting("UCX_NET_DEVICES");
  std::unordered_map<Pe, Peer> peers_;
  CommandBuffer arrivals_;
  ucx::Operations operations_;
  ucx::PutReceiver put_receiver_{operations_, arrivals_};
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
