#include <slurm/pmi2.h>

#include <array>
#include <cstdlib>

#include <boost/algorithm/hex.hpp>
#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/pmi_bootstrap.hpp"

namespace lamellar::detail {
namespace {

/// A value is text with no semicolon, of at most 1023 bytes; Hydra silently cuts any other. So
/// bytes go in hexadecimal and in pieces, each with a mark that says whether another follows.
constexpr std::size_t piece_size = 1000;
constexpr char more = '+';
constexpr char last = '.';

void check_pmi2(int result, const char* action) {
  if (result != PMI2_SUCCESS) throw Error(fmt::format("PMI-2 cannot {}: error {}", action, result));
}

std::string piece_key(const std::string& key, Pe pe, std::size_t piece) {
  return fmt::format("{}-{}-{}", key, pe, piece);
}

class Pmi2 final : public Pmi {
 public:
  Pmi2() {
    int spawned = 0;
    int tasks = 0;
    int task = 0;
    int application = 0;
    const int result = PMI2_Init(&spawned, &tasks, &task, &application);
    // With no server it succeeds, as a job of one.
    const char* const expected = std::getenv("PMI_SIZE");
    if (result != PMI2_SUCCESS || (expected != nullptr && std::to_string(tasks) != expected)) {
      throw ConfigError(
          "PMI_FD is set, but no PMI-2 server answers there; start the program itself with `srun "
          "--mpi=pmi2` or `srun --mpi=pmix`, as only one program in a task can use it; for a job "
          "of one PE, set LAMELLAR_NUM_PES=1");
    }
    rank = static_cast<Pe>(task);
    size = static_cast<std::size_t>(tasks);
    check_pmi2(PMI2_Job_GetId(job_.data(), static_cast<int>(job_.size())), "name the job");
  }
  ~Pmi2() override { PMI2_Finalize(); }

  void put(const std::string& key, const std::string& bytes) override {
    const std::string text = boost::algorithm::hex(bytes);
    for (std::size_t at = 0; at == 0 || at < text.size(); at += piece_size) {
      const std::string piece =
          text.substr(at, piece_size) + (at + piece_size < text.size() ? more : last);
      check_pmi2(PMI2_KVS_Put(piece_key(key, rank, at / piece_size).c_str(), piece.c_str()),
                 "store a value");
    }
  }

  void fence() override { check_pmi2(PMI2_KVS_Fence(), "meet the other PEs"); }

  std::string get(Pe pe, const std::string& key) override {
    std::string text;
    for (std::size_t index = 0;; ++index) {
      std::array<char, PMI2_MAX_VALLEN + 1> room{};
      int length = 0;
      check_pmi2(PMI2_KVS_Get(job_.data(), PMI2_ID_NULL, piece_key(key, pe, index).c_str(),
                              room.data(), PMI2_MAX_VALLEN, &length),
                 "read a value");
      const std::string_view piece = room.data();
      check_pmi2(
          piece.ends_with(more) || piece.ends_with(last) ? PMI2_SUCCESS : PMI2_ERR_INVALID_VAL,
          "read a whole value");
      text += piece.substr(0, piece.size() - 1);
      if (piece.ends_with(last)) return boost::algorithm::unhex(text);
    }
  }

  void abort(int /*status*/) noexcept override {
    // Hydra complains that it does not know the request, but only so does it end the other nodes.
    PMI2_Abort(1, "the job cannot go on");
  }

 private:
  std::array<char, PMI2_MAX_VALLEN> job_{};
};

}  // namespace

std::unique_ptr<Pmi> open_pmi2() { return std::make_unique<Pmi2>(); }

}  // namespace lamellar::detail
