#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <lamellar/detail/support/word_op.hpp>
#include <lamellar/pe.hpp>
#include <lamellar/stats.hpp>

#include "lib/memory/heap.hpp"

namespace lamellar::detail {

using Bytes = std::span<const std::byte>;

/// The most that a command carries besides its header.
inline constexpr std::size_t max_command_payload = 4096;

/// The most that a segment's key may take.
inline constexpr std::size_t max_key_size = 1024;

/// Memory that transfers can use while this object lives. Any thread may destroy it at any time.
class Segment {
 public:
  Segment(std::byte* data, std::string key) : data_(data), key_(std::move(key)) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  virtual ~Segment() = default;

  [[nodiscard]] std::byte* data() const noexcept { return data_; }

  /// All that a peer needs to reach the segment.
  [[nodiscard]] std::string_view key() const noexcept { return key_; }

 private:
  std::byte* data_;
  std::string key_;
};

class Completion {
 public:
  /// The bytes are in place, and for a put visible at the target. It may be called before the put
  /// or get returns, and must not call the lamella.
  virtual void on_complete() noexcept = 0;

 protected:
  ~Completion() = default;
};

/// A one-sided copy between a segment of this PE and one of a peer.
struct Transfer {
  enum class Direction : std::uint8_t { get, put };

  Direction direction = Direction::get;
  Pe pe = 0;
  std::string_view remote_key;
  std::uint64_t remote_offset = 0;
  const Segment* local = nullptr;
  std::uint64_t local_offset = 0;
  std::uint64_t size = 0;
};

/// How a lamella reaches a peer's private memory, which no segment exposes.
enum class DirectCopyMode : std::uint8_t { none, copy, put_notify };

/// Some of this PE's private memory, and the address of as much on a peer.
struct PrivateBytes {
  Pe pe = 0;
  std::uintptr_t remote = 0;
  std::span<std::byte> local;
};

/// The payload of the command that follows a put_notify.
using CompletionData = std::array<std::byte, 40>;

/// Copies between private memory on two PEs with no help from the peer.
class RemoteCopier {
 public:
  /// Has copied the bytes when it returns. Any thread may call it at any time.
  virtual void copy(Transfer::Direction direction, const PrivateBytes& bytes) const = 0;

 protected:
  ~RemoteCopier() = default;
};

/// Writes to a peer's private memory when that peer polls.
class NotifyingPutter {
 public:
  /// Puts the bytes, and delivers a command once they are in place. The completion says only that
  /// the local bytes, of which there must be some, have been read. It is serialised with the calls
  /// of its lamella.
  virtual void put_notify(const PrivateBytes& bytes, Completion& completion, std::uint64_t header,
                          const CompletionData& payload) = 0;

 protected:
  ~NotifyingPutter() = default;
};

/// Lets peers get from private memory.
class Lender {
 public:
  /// Any thread may call it at any time. Throws OutOfMemory.
  virtual std::unique_ptr<Segment> lend(std::span<std::byte> bytes) = 0;

 protected:
  ~Lender() = default;
};

/// An atomic operation on 8 bytes of a peer's, which a network card performs.
struct RemoteAtomic {
  Pe pe = 0;
  std::string_view remote_key;
  std::uint64_t remote_offset = 0;
  WordOp op{};
  std::uint64_t* previous = nullptr;  ///< Is set before the completion.
};

/// Atomic operations that need no help from the peer's CPU, and are atomic only with each other.
class NetworkAtomics {
 public:
  /// The segment's key serves only `start`. Any thread may call it at any time.
  virtual std::unique_ptr<Segment> expose_words(const HeapBlock& block) = 0;

  /// Reaches every PE by the card, this one too. It is serialised with the calls of its lamella.
  virtual void start(const RemoteAtomic& atomic, Completion& completion) = 0;

 protected:
  ~NetworkAtomics() = default;
};

/// What carries the commands to a peer.
struct Path {
  std::string library;
  std::string transport;
  std::string device;  ///< Empty where there is none.
};

/// Such as "UCX 1.13.1, rc_verbs on mlx5_0:1".
inline std::string describe(const Path& path) {
  return path.library + ", " + path.transport + (path.device.empty() ? "" : " on " + path.device);
}

inline bool runs_on_sockets(const Path& path) {
  const std::string_view core =
      std::string_view(path.transport).substr(0, path.transport.find(';'));
  return core == "tcp" || core == "net" || core == "sockets" || core == "udp";
}

/// The optional parts of a lamella. Each is null where it is lacking.
struct Capabilities {
  [[nodiscard]] DirectCopyMode direct_copy_mode() const noexcept {
    return copier != nullptr                        ? DirectCopyMode::copy
           : putter != nullptr || lender != nullptr ? DirectCopyMode::put_notify
                                                    : DirectCopyMode::none;
  }

  const RemoteCopier* copier = nullptr;
  NotifyingPutter* putter = nullptr;
  Lender* lender = nullptr;  ///< With which the link makes a put_notify of its own.
  /// Its cache joins a registration with any that it overlaps or nearly does, and pins all anew.
  bool merges_registrations = false;
  bool is_network = false;
  bool maps_heap = false;  ///< `Lamella::map_block` reaches the peer's.
};

class CommandSink {
 public:
  /// The payload is valid only during the call, which must not call the lamella.
  virtual void on_command(Pe source, std::uint64_t header, Bytes payload) = 0;

 protected:
  ~CommandSink() = default;
};

class Fastboxes;

/// Each pair of PEs on a host has fastboxes for two uses.
enum class FastboxUse : std::uint8_t {
  steps,  ///< Those of collectives. A poll delivers them while they are expected.
  calls,  ///< Lone requests and replies. They keep the PE awake, but no poll delivers them.
};

/// A network. Nothing is ordered, and nothing blocks: a call that gives false has done nothing
/// and should be repeated after a poll. A failure throws Error.
///
/// The caller serialises all calls but those that make segments, `atomics`, `flush`, `progress`
/// and those that are `noexcept` and only ask. To sleep, it calls `prepare_to_arm` and `arm`, waits
/// for its own doorbell and for `descriptors()`, and calls `disarm`.
class Lamella {
 public:
  enum class Rest : std::uint8_t {
    none,   ///< Something has arrived: poll again.
    brief,  ///< Nothing will signal the next event: sleep a millisecond at most.
    light,  ///< A descriptor should, but a wake-up may be lost: poll now and then.
    sound,  ///< The doorbell or a descriptor will.
  };

  Lamella() = default;
  Lamella(const Lamella&) = delete;
  Lamella& operator=(const Lamella&) = delete;
  virtual ~Lamella() = default;

  /// Lets peers read and write the block. Throws OutOfMemory.
  virtual std::unique_ptr<Segment> expose(const HeapBlock& block) = 0;

  /// The same for only those peers that no network reaches, so that no card need pin it.
  virtual std::unique_ptr<Segment> expose_within_host(const HeapBlock& block) {
    return expose(block);
  }

  /// Any memory, as the local side of transfers in that direction. Throws OutOfMemory.
  virtual std::unique_ptr<Segment> register_local(std::span<std::byte> bytes,
                                                  Transfer::Direction /*direction*/) {
    return std::make_unique<Segment>(bytes.data(), std::string());
  }

  /// Whether making and destroying a segment may take long, as when a card pins its pages.
  [[nodiscard]] virtual bool registers_memory() const noexcept { return false; }

  /// Whether it needs `flush` and `progress`.
  [[nodiscard]] virtual bool has_network() const noexcept { return false; }

  /// Whether its network runs on sockets, where each send is a system call and no memory is pinned.
  [[nodiscard]] virtual bool uses_sockets() const noexcept { return false; }

  /// Null unless there is a card that has them.
  [[nodiscard]] virtual NetworkAtomics* atomics() { return nullptr; }

  [[nodiscard]] virtual Path path_to(Pe /*pe*/) { return {"lamellar", "shared memory", {}}; }

  /// This process's address of a peer's segment, or null if only transfers can reach it.
  virtual std::byte* map(Pe /*pe*/, std::string_view /*key*/) { return nullptr; }
  /// The same for any block of a peer's heap, which need not be exposed.
  virtual std::byte* map_block(Pe /*pe*/, const HeapPlace& /*place*/) { return nullptr; }

  [[nodiscard]] virtual bool transfer(const Transfer& transfer, Completion& completion) = 0;

  /// Sends a command. The payload has been copied when this returns.
  [[nodiscard]] virtual bool send(Pe pe, std::uint64_t header, Bytes payload) = 0;

  /// What it can do with that peer beyond the calls above. The peer gets the same kinds.
  [[nodiscard]] virtual Capabilities capabilities(Pe /*pe*/) noexcept { return {}; }

  /// A shorter way for small commands to the PEs of this host; null where there is none.
  [[nodiscard]] virtual Fastboxes* fastboxes(FastboxUse /*use*/) noexcept { return nullptr; }

  // These two never wait for another thread, and are for the caller to call outside its lock.

  /// Has what was accepted go on its way, if that was only queued.
  virtual void flush() {}
  /// Comes before a poll, and fetches what that delivers. If it is true, the caller must poll.
  virtual bool progress() { return false; }

  /// Delivers commands and completions. False when there were none.
  virtual bool poll(CommandSink& sink) = 0;

  /// False only if a poll would find nothing. Any thread may ask at any time.
  [[nodiscard]] virtual bool may_have_work() const noexcept { return true; }

  /// Comes before `arm`, for the system calls that need not keep other threads waiting. One thread
  /// at a time calls it, beside any other call, and it too needs `disarm`.
  virtual void prepare_to_arm() {}
  virtual Rest arm() = 0;
  virtual void disarm() noexcept = 0;

  /// For the sleep that was last armed; -1 for each that is not needed. A back end may use the
  /// first, and the second is for a lamella that combines two.
  using Descriptors = std::array<int, 2>;
  [[nodiscard]] virtual Descriptors descriptors() const noexcept { return {-1, -1}; }

  /// Before it is destroyed: true once all that it accepted has left. Until then, poll and ask
  /// again. The peers must poll until every PE has drained.
  virtual bool drain() { return true; }

  virtual void add_counters(Stats& /*stats*/) const noexcept {}
};

}  // namespace lamellar::detail
