// The verbs plug-in: atomic operations by an InfiniBand or RoCE card, on queue pairs of its own.
// UCX leaves them to the target's CPU on all cards but mlx5, and libfabric's RxM on all.
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <system_error>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include "backends/cards.hpp"
#include "backends/network.hpp"
#include "backends/owned.hpp"

namespace lamellar::detail {
namespace {

constexpr std::uint32_t most_under_way = 64;

using Region = Owned<ibv_mr*, ibv_dereg_mr>;
using QueuePair = Owned<ibv_qp*, ibv_destroy_qp>;
using Device = Owned<ibv_context*, ibv_close_device>;

struct WordsKey {
  std::uint64_t address;
  std::uint64_t key;
};

struct VerbsSegment final : Segment {
  VerbsSegment(std::byte* data, Region registered)
      : Segment(data, key_of(*registered)), region(std::move(registered)) {}

  static std::string key_of(const ibv_mr& region) {
    const WordsKey key{reinterpret_cast<std::uintptr_t>(region.addr), region.rkey};
    return {reinterpret_cast<const char*>(&key), sizeof key};
  }

  Region region;
};

/// One end of a connection. Each connection serves one initiator, so no two requests can cross.
struct QpAddress {
  ibv_gid gid;
  std::uint32_t number;
  std::uint16_t lid;
  std::uint8_t depth;  ///< The atomics that its card can answer at once.
  bool is_reply;
};

class VerbsAtomics final : public CardAtomics {
 public:
  VerbsAtomics(Device device, const ibv_device_attr& limits, std::uint8_t port)
      : device_(std::move(device)),
        port_(port),
        most_started_(static_cast<std::uint8_t>(std::clamp(limits.max_qp_init_rd_atom, 1, 16))),
        domain_(made(ibv_alloc_pd(device_.get()), "open")),
        queue_(made(ibv_create_cq(device_.get(), most_under_way, nullptr, nullptr, 0), "open")),
        results_region_(register_memory(results_.data(), sizeof results_, 0)) {
    check(ibv_query_port(device_.get(), port_, &link_), "read the port of");
    own_.lid = link_.lid;
    own_.depth = static_cast<std::uint8_t>(std::clamp(limits.max_qp_rd_atom, 1, 16));
    if (needs_gids()) choose_gid();
    for (std::uint32_t slot = 0; slot < most_under_way; ++slot) free_slots_.push_back(slot);
  }

  std::unique_ptr<Segment> expose_words(const HeapBlock& block) override {
    return std::make_unique<VerbsSegment>(
        block.data(), register_memory(block.data(), block.size(), IBV_ACCESS_REMOTE_ATOMIC));
  }

  void start(const RemoteAtomic& atomic, Completion& completion) override {
    Operation operation{atomic.pe, {}, atomic.op, atomic.previous, &completion};
    std::memcpy(&operation.word, atomic.remote_key.data(), sizeof operation.word);
    operation.word.address += atomic.remote_offset;
    Target& target = targets_[atomic.pe];
    if (!target.pair) target.pair = offer_pair(atomic.pe, false);
    (target.is_connected ? ready_ : target.waiting).push_back(operation);
    post_ready();
  }

  void on_command(Pe source, Bytes payload) override {
    std::memcpy(&heard_.emplace_back(source, QpAddress{}).second, payload.data(), sizeof own_);
  }

  [[nodiscard]] bool is_busy() const noexcept override {
    return free_slots_.size() != most_under_way || !heard_.empty() || !unsent_.empty();
  }

  bool poll(Lamella& lamella) override {
    // One at a time, as each takes system calls.
    const bool accepts = !heard_.empty();
    if (accepts) {
      accept(heard_.front().first, heard_.front().second);
      heard_.pop_front();
    }
    std::erase_if(unsent_, [&](const std::pair<Pe, QpAddress>& offer) {
      return lamella.send(offer.first, header, std::as_bytes(std::span(&offer.second, 1)));
    });
    std::array<ibv_wc, 16> ended;  // NOLINT(*-member-init): filled by the library
    const int count = ibv_poll_cq(queue_.get(), ended.size(), ended.data());
    check(count < 0 ? EIO : 0, "read completions from");
    for (const ibv_wc& each : std::span(ended).first(static_cast<std::size_t>(count)))
      complete(each);
    post_ready();
    return accepts || count != 0;
  }

 private:
  struct Operation {
    Pe pe = 0;
    WordsKey word{};
    WordOp op{};
    std::uint64_t* previous = nullptr;
    Completion* completion = nullptr;
  };

  struct Target {
    QueuePair pair;
    bool is_connected = false;
    std::deque<Operation> waiting;
  };

  [[nodiscard]] const char* name() const { return ibv_get_device_name(device_->device); }

  void check(int error, const char* action) const {
    if (error != 0) {
      throw Error(fmt::format("verbs cannot {} {} for atomic operations: {}", action, name(),
                              std::generic_category().message(error)));
    }
  }

  template <class Object>
  Object* made(Object* object, const char* action) const {
    if (object == nullptr) check(errno != 0 ? errno : EIO, action);
    return object;
  }

  Region register_memory(void* data, std::size_t size, unsigned access) const {
    Region region(ibv_reg_mr_iova2(domain_.get(), data, size,
                                   reinterpret_cast<std::uintptr_t>(data),
                                   IBV_ACCESS_LOCAL_WRITE | access));
    if (!region) throw_unregistered("verbs", size, std::generic_category().message(errno).c_str());
    return region;
  }

  [[nodiscard]] bool needs_gids() const noexcept {
    return link_.link_layer == IBV_LINK_LAYER_ETHERNET || (link_.flags & IBV_QPF_GRH_REQUIRED) != 0;
  }

  /// The first that can be routed, as RoCE v2 over IPv4 can.
  void choose_gid() {
    int best = -1;
    for (int index = 0; index < std::min(link_.gid_tbl_len, 256); ++index) {
      ibv_gid_entry entry{};
      if (ibv_query_gid_ex(device_.get(), port_, static_cast<std::uint32_t>(index), &entry, 0) != 0)
        continue;
      const int merit = (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0) +
                        (entry.gid.global.subnet_prefix == 0 ? 2 : 0);
      if (merit <= best) continue;
      best = merit;
      own_.gid = entry.gid;
      gid_index_ = static_cast<std::uint8_t>(index);
    }
    check(best < 0 ? EADDRNOTAVAIL : 0, "find an address on");
  }

  QueuePair offer_pair(Pe pe, bool is_reply) {
    ibv_qp_init_attr needs{};
    needs.send_cq = needs.recv_cq = queue_.get();
    needs.cap = {is_reply ? 1 : most_under_way, 1, 1, 1, 0};
    needs.qp_type = IBV_QPT_RC;
    needs.sq_sig_all = 1;
    QueuePair pair(made(ibv_create_qp(domain_.get(), &needs), "make a queue pair on"));
    QpAddress& address = unsent_.emplace_back(pe, own_).second;
    address.number = pair->qp_num;
    address.is_reply = is_reply;
    return pair;
  }

  void accept(Pe pe, const QpAddress& theirs) {
    if (!theirs.is_reply) return connect(*responders_.emplace_back(offer_pair(pe, true)), theirs);
    Target& target = targets_.at(pe);
    connect(*target.pair, theirs);
    target.is_connected = true;
    std::ranges::move(std::exchange(target.waiting, {}), std::back_inserter(ready_));
  }

  void connect(ibv_qp& pair, const QpAddress& theirs) const {
    ibv_qp_attr state{};
    state.port_num = port_;
    state.qp_access_flags = IBV_ACCESS_REMOTE_ATOMIC;
    state.path_mtu = IBV_MTU_256;
    state.dest_qp_num = theirs.number;
    state.max_dest_rd_atomic = own_.depth;
    state.max_rd_atomic = std::min(most_started_, theirs.depth);
    state.ah_attr.dlid = theirs.lid;
    state.ah_attr.port_num = port_;
    state.ah_attr.is_global = needs_gids() ? 1 : 0;
    state.ah_attr.grh.dgid = theirs.gid;
    state.ah_attr.grh.sgid_index = gid_index_;
    state.ah_attr.grh.hop_limit = 255;
    state.timeout = 18;  // about a second
    state.retry_cnt = 7;
    const auto go_to = [&](ibv_qp_state next, int fields) {
      state.qp_state = next;
      check(ibv_modify_qp(&pair, &state, IBV_QP_STATE | fields), "connect over");
    };
    go_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    go_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    go_to(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                           IBV_QP_MAX_QP_RD_ATOMIC);
  }

  void post_ready() {
    for (; !ready_.empty() && !free_slots_.empty(); ready_.pop_front(), free_slots_.pop_back()) {
      const std::uint32_t slot = free_slots_.back();
      const auto& [pe, word, op, previous, completion] = under_way_[slot] = ready_.front();
      ibv_sge result{reinterpret_cast<std::uintptr_t>(&results_[slot]), sizeof(std::uint64_t),
                     results_region_->lkey};
      const bool adds = op.kind == WordOp::Kind::add;
      ibv_send_wr request{};
      request.wr_id = slot;
      request.sg_list = &result;
      request.num_sge = 1;
      request.opcode = adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
      request.wr.atomic = {word.address, adds ? op.operand : op.expected, adds ? 0 : op.operand,
                           static_cast<std::uint32_t>(word.key)};
      ibv_send_wr* refused = nullptr;
      check(ibv_post_send(targets_.at(pe).pair.get(), &request, &refused), "send on");
    }
  }

  void complete(const ibv_wc& ended) {
    const auto slot = static_cast<std::uint32_t>(ended.wr_id);
    Operation& operation = under_way_.at(slot);
    if (ended.status != IBV_WC_SUCCESS) {
      throw Error(fmt::format("verbs on {} lost an atomic operation with PE {}: {}", name(),
                              operation.pe, ibv_wc_status_str(ended.status)));
    }
    free_slots_.push_back(slot);
    // Verbs has no swap, so it is a compare-and-swap until the guess is right.
    if (operation.op.kind == WordOp::Kind::swap &&
        std::exchange(operation.op.expected, results_[slot]) != results_[slot])
      return ready_.push_front(operation);
    *operation.previous = results_[slot];
    operation.completion->on_complete();
  }

  const Device device_;
  const std::uint8_t port_;
  const std::uint8_t most_started_;  // on one queue pair
  ibv_port_attr link_{};
  QpAddress own_{};
  std::uint8_t gid_index_ = 0;
  const Owned<ibv_pd*, ibv_dealloc_pd> domain_;
  const Owned<ibv_cq*, ibv_destroy_cq> queue_;
  std::array<std::uint64_t, most_under_way> results_{};
  const Region results_region_;

  std::unordered_map<Pe, Target> targets_;
  std::vector<QueuePair> responders_;
  std::deque<std::pair<Pe, QpAddress>> heard_;
  std::vector<std::pair<Pe, QpAddress>> unsent_;

  std::deque<Operation> ready_;  // connected, and waiting for a slot
  std::array<Operation, most_under_way> under_way_;
  std::vector<std::uint32_t> free_slots_;
};

/// The port that is named after the colon, or else the first that is up; 0 if there is none.
std::uint8_t port_of(const std::string& name, ibv_context& device, const ibv_device_attr& limits) {
  if (const std::string port = DeviceName(name).port; !port.empty())
    return static_cast<std::uint8_t>(std::stoi(port));
  for (std::uint8_t port = 1; port <= limits.phys_port_cnt; ++port) {
    ibv_port_attr link{};
    if (ibv_query_port(&device, port, &link) == 0 && link.state == IBV_PORT_ACTIVE) return port;
  }
  return 0;
}

std::unique_ptr<CardAtomics> open_atomics(const std::string& name) {
  int count = 0;
  const Owned<ibv_device**, ibv_free_device_list> all(ibv_get_device_list(&count));
  for (ibv_device* const each : std::span(all.get(), static_cast<std::size_t>(count))) {
    if (DeviceName(name).card != ibv_get_device_name(each)) continue;
    Device device(ibv_open_device(each));
    ibv_device_attr limits{};
    if (!device || each->transport_type != IBV_TRANSPORT_IB ||
        ibv_query_device(device.get(), &limits) != 0 || limits.atomic_cap == IBV_ATOMIC_NONE)
      break;
    if (const std::uint8_t port = port_of(name, *device, limits); port != 0)
      return std::make_unique<VerbsAtomics>(std::move(device), limits, port);
  }
  return nullptr;
}

}  // namespace

extern "C" LAMELLAR_EXPORT const AtomicsPlugin lamellar_atomics_plugin{LAMELLAR_VERSION,
                                                                       open_atomics};

}  // namespace lamellar::detail
