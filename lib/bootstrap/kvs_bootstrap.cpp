#include "lib/bootstrap/kvs_bootstrap.hpp"

#include <optional>
#include <utility>

#include <fmt/format.h>

#include "lib/bootstrap/kvs/server.hpp"
#include "lib/bootstrap/supervisor.hpp"
#include "lib/support/bytes.hpp"
#include "lib/support/failure.hpp"

namespace lamellar::detail {
namespace {

using namespace std::chrono_literals;

/// From a member to PE 0. The ticket is random, so nothing that an earlier job left can answer it.
struct Entry {
  std::string ticket;
  std::uint64_t num_pes = 0;
  Bootstrap::Request request;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(ticket, num_pes, request);
  }
};

/// From PE 0 to a member.
struct Result {
  std::string error;
  std::vector<std::string> values;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(error, values);
  }
};

std::string key_of(std::string_view what, const auto& whose) {
  return fmt::format("lamellar/{}/{}", what, whose);
}

/// PE 0 collects and answers, so each other PE makes three requests however many values it wants.
class KvsBootstrap final : public Bootstrap {
 public:
  KvsBootstrap(kvs::Client& store, Pe my_pe, std::size_t num_pes, Seconds timeout)
      : Bootstrap(my_pe, num_pes), store_(store), timeout_(timeout) {}

  std::vector<std::string> exchange(const Request& request) override {
    Result result = my_pe() == 0 ? collect(request) : contribute(request);
    if (!result.error.empty()) throw_on_all<Error>(result.error, my_pe() == 0);
    return std::move(result.values);
  }

  [[nodiscard]] std::string reachable_host() const override { return store_.address().host; }

  std::unique_ptr<kvs::Server> own_server;
  std::unique_ptr<kvs::Client> own_client;

 private:
  [[nodiscard]] std::string describe_absent(std::span<const Pe> missing) const {
    return fmt::format("{} at the store at {}", describe_missing(missing, timeout_),
                       store_.address().place());
  }

  Result contribute(const Request& request) {
    const Entry entry{random_token(), num_pes(), request};
    store_.set(key_of("entry", my_pe()), to_bytes(entry));
    // PE 0 knows who is missing, so its own deadline should pass first.
    const auto result = store_.take(key_of("answer", entry.ticket), deadline_after(timeout_ + 2s));
    if (!result) {
      store_.take(key_of("entry", my_pe()), Clock::now());
      throw Error(describe_absent(std::array{Pe{0}}));
    }
    store_.set(key_of("read", entry.ticket), {});
    return from_bytes<Result>(*result);
  }

  Result collect(const Request& own) {
    Result result;
    std::vector<Request> requests{own};
    std::vector<std::string> tickets;
    std::vector<Pe> missing;
    const Deadline deadline = deadline_after(timeout_);
    for (Pe pe = 1; pe < num_pes(); ++pe) {
      const auto found = store_.take(key_of("entry", pe), deadline);
      if (!found) {
        missing.push_back(pe);
        continue;
      }
      auto entry = from_bytes<Entry>(*found);
      if (entry.num_pes != num_pes()) {
        result.error = fmt::format("PE {} is one of {} PEs, but PE 0 is one of {}", pe,
                                   entry.num_pes, num_pes());
      }
      tickets.push_back(std::move(entry.ticket));
      requests.push_back(std::move(entry.request));
    }
    if (result.error.empty() && !missing.empty()) result.error = describe_absent(missing);

    // It ends with this PE's own.
    for (Pe pe = requests.size(); pe-- > 0;) {
      if (result.error.empty()) result.values = values_for(pe, requests);
      if (pe != 0) store_.set(key_of("answer", tickets[pe - 1]), to_bytes(result));
    }
    // The store may end with this PE, so all must have read. After an error, some may have left.
    const Deadline read_by = deadline_after(result.error.empty() ? timeout_ : 1s);
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      if (store_.take(key_of("read", tickets[i]), read_by) || !result.error.empty()) continue;
      result.error = describe_absent(std::array{Pe{i + 1}});
    }
    return result;
  }

  kvs::Client& store_;
  const Seconds timeout_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_in_store(kvs::Client& store, Pe my_pe, std::size_t num_pes,
                                         Seconds timeout) {
  if (my_pe >= num_pes) {
    throw Error(fmt::format("there is no PE {} in a job of {}", static_cast<std::ptrdiff_t>(my_pe),
                            num_pes));
  }
  set_log_pe(my_pe);
  return std::make_unique<KvsBootstrap>(store, my_pe, num_pes, timeout);
}

std::unique_ptr<Bootstrap> join_by_address(const std::string& place, const std::string& secret,
                                           Pe my_pe, std::size_t num_pes, Seconds timeout) {
  kvs::Address address = kvs::Address::parse(place + '/' + secret);
  std::unique_ptr<kvs::Server> server = my_pe == 0 && Supervisor::of_this_process() == nullptr
                                            ? std::make_unique<kvs::Server>(address)
                                            : nullptr;
  std::unique_ptr<kvs::Client> client;
  try {
    client = std::make_unique<kvs::Client>(std::move(address), deadline_after(timeout),
                                           kvs::Client::Arrival::awaited);
  } catch (const kvs::Unreachable& error) {
    throw Error(fmt::format("{}: {}", describe_missing(std::array{Pe{0}}, timeout), error.what()));
  } catch (const Error& error) {
    throw ConfigError(fmt::format(
        "{}; every PE needs the same LAMELLAR_JOB_ID, and another job another port", error.what()));
  }
  auto bootstrap = std::make_unique<KvsBootstrap>(*client, my_pe, num_pes, timeout);
  bootstrap->own_server = std::move(server);
  bootstrap->own_client = std::move(client);
  return bootstrap;
}

}  // namespace lamellar::detail
