#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/bootstrap/packet_socket.hpp"

// Checkpoints in memory are files with no name, which live as long as someone holds a descriptor.
// That is the launcher if it may restart the job, and otherwise each process itself.
namespace lamellar::detail {

/// Holds the files, and knows nothing of what is in them.
class Keeper {
 public:
  /// Answers a request of a KeeperClient.
  Packet serve(Packet request);

 private:
  struct Saves {
    std::uint64_t committed = 0;
    std::map<std::uint64_t, std::map<std::uint64_t, UniqueFd>> parts;  // by save, and then by part
  };

  std::map<std::string, Saves> checkpoints_;
};

/// A PE's calls to its Keeper about one checkpoint. Saves have rising numbers above 0.
class KeeperClient {
 public:
  struct Committed {
    std::uint64_t save = 0;
    std::vector<std::uint64_t> parts;

    template <class Archive>
    void serialize(Archive& archive) {
      archive(save, parts);
    }
  };

  explicit KeeperClient(std::string name) : name_(std::move(name)) {}

  void keep(std::uint64_t save, std::uint64_t part, const UniqueFd& file) const;
  /// Also drops every other save.
  void commit(std::uint64_t save) const;
  [[nodiscard]] Committed committed() const;
  [[nodiscard]] UniqueFd fetch(std::uint64_t save, std::uint64_t part) const;

 private:
  std::string name_;
};

}  // namespace lamellar::detail
