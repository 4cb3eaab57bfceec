#pragma once

#include <atomic>
#include <cstdint>

#include "backends/fastbox.hpp"
#include "backends/shmem/process_memory.hpp"
#include "backends/shmem/ring.hpp"
#include "lib/bootstrap/host_star.hpp"

namespace lamellar::detail {

/// All that goes from one PE to another.
struct Mailbox {
  Fastbox steps;
  Fastbox calls;
  Ring ring;
};

/// One file that a host's PEs share, with a head for each and room for a mailbox for each pair.
/// The file is sparse, so one costs nothing until it is used. PEs are numbered within the host.
class Mailboxes {
 public:
  struct alignas(Ring) Head {
    std::atomic<bool> asleep;
    std::atomic<std::uint32_t> greetings;  ///< How many have been sent to the PE's socket.
    ProcessMemory::Probe probe;
  };

  /// Collective over the star's members.
  explicit Mailboxes(HostStar& star)
      : size_(star.members().size()),
        heads_size_(round_up(size_ * sizeof(Head), page_size())),
        box_size_(round_up(sizeof(Mailbox), page_size())),
        file_(star.broadcast(star.is_hub() ? make_file() : UniqueFd())),
        heads_(file_.get(), 0, heads_size_) {}

  [[nodiscard]] Head& head(std::size_t member) const noexcept {
    return reinterpret_cast<Head*>(heads_.data())[member];
  }

  [[nodiscard]] Mapping map(std::size_t sender, std::size_t receiver) const {
    return {file_.get(), heads_size_ + (receiver * size_ + sender) * box_size_, box_size_};
  }

 private:
  [[nodiscard]] UniqueFd make_file() const {
    UniqueFd file = make_memory_file("lamellar-mailbox");
    grow_memory_file(file.get(), heads_size_ + size_ * size_ * box_size_);
    return file;
  }

  const std::size_t size_;
  const std::size_t heads_size_;
  const std::size_t box_size_;
  const UniqueFd file_;
  const Mapping heads_;
};

}  // namespace lamellar::detail
