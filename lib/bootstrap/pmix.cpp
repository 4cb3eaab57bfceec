#include <pmix.h>

#include <memory>

#include <fmt/format.h>

#include <lamellar/error.hpp>

#include "lib/bootstrap/pmi_bootstrap.hpp"

namespace lamellar::detail {
namespace {

void check(pmix_status_t status, const char* action) {
  if (status != PMIX_SUCCESS)
    throw Error(fmt::format("PMIx cannot {}: {}", action, PMIx_Error_string(status)));
}

struct ReleaseValue {
  void operator()(pmix_value_t* value) const noexcept { PMIX_VALUE_RELEASE(value); }  // NOLINT
};

class Pmix final : public Pmi {
 public:
  Pmix() {
    // With no server it would go on as a job of one, and says so only by this status.
    if (const pmix_status_t status = PMIx_Init(&self_, nullptr, 0); status != PMIX_SUCCESS) {
      throw ConfigError(fmt::format(
          "PMIX_RANK is set, but the launcher's PMIx server cannot be reached ({}); try `srun "
          "--mpi=pmi2`, or build lamellar with the launcher's PMIx",
          PMIx_Error_string(status)));
    }
    rank = self_.rank;
    size = fetch(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
  }
  ~Pmix() override { PMIx_Finalize(nullptr, 0); }

  void put(const std::string& key, const std::string& bytes) override {
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {const_cast<char*>(bytes.data()), bytes.size()};
    pmix_key_t name{};
    key.copy(name, PMIX_MAX_KEYLEN);
    check(PMIx_Put(PMIX_GLOBAL, name, &value), "store a value");
    check(PMIx_Commit(), "publish a value");
  }

  void fence() override {
    // The values go once to each host's server, from which a PE reads only those that it wants.
    pmix_info_t collect{};
    std::string_view(PMIX_COLLECT_DATA).copy(collect.key, PMIX_MAX_KEYLEN);
    collect.value.type = PMIX_BOOL;
    collect.value.data.flag = true;
    const pmix_proc_t all = member(PMIX_RANK_WILDCARD);
    check(PMIx_Fence(&all, 1, &collect, 1), "meet the other PEs");
  }

  std::string get(Pe pe, const std::string& key) override {
    const auto value = fetch(static_cast<pmix_rank_t>(pe), key, PMIX_BYTE_OBJECT);
    return {value->data.bo.bytes, value->data.bo.size};
  }

  void abort(int status) noexcept override {
    PMIx_Abort(status, "the job cannot go on", nullptr, 0);
  }

 private:
  [[nodiscard]] pmix_proc_t member(pmix_rank_t member_rank) const {
    pmix_proc_t process = self_;
    process.rank = member_rank;
    return process;
  }

  [[nodiscard]] std::unique_ptr<pmix_value_t, ReleaseValue> fetch(pmix_rank_t from,
                                                                  std::string_view key,
                                                                  pmix_data_type_t type) const {
    const pmix_proc_t process = member(from);
    pmix_key_t name{};
    key.copy(name, PMIX_MAX_KEYLEN);
    pmix_value_t* found = nullptr;
    check(PMIx_Get(&process, name, nullptr, 0, &found), "read a value");
    std::unique_ptr<pmix_value_t, ReleaseValue> value(found);
    check(value->type == type ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH, "read a value");
    return value;
  }

  pmix_proc_t self_{};
};

}  // namespace

std::unique_ptr<Pmi> open_pmix() { return std::make_unique<Pmix>(); }

}  // namespace lamellar::detail
