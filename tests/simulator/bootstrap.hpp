#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include <boost/context/fiber.hpp>

#include "lib/bootstrap/bootstrap.hpp"

namespace lamellar::detail {

/// A launcher for PEs that are coroutines of one thread, which counts the bytes that each reads.
class SimulatedBootstrap final : public Bootstrap {
 public:
  /// Runs `start` as every PE. Gives the most bytes that one has read.
  static std::size_t run(std::size_t num_pes, const std::function<void(Bootstrap&)>& start) {
    Store store{std::vector<Request>(num_pes), {}};
    std::vector<boost::context::fiber> pes;
    for (Pe pe = 0; pe < num_pes; ++pe) {
      pes.emplace_back([&, pe](boost::context::fiber&& launcher) {
        SimulatedBootstrap own(pe, store, launcher);
        start(own);
        return std::move(launcher);
      });
    }
    while (pes.front()) {
      for (boost::context::fiber& pe : pes) pe = std::move(pe).resume();
      store.published = std::exchange(store.next, std::vector<Request>(num_pes));
    }
    return store.most_read;
  }

  std::vector<std::string> exchange(const Request& request) override {
    store_.next[my_pe()] = request;
    launcher_ = std::move(launcher_).resume();
    std::vector<std::string> values = values_for(my_pe(), store_.published);
    // A read costs its key too, however short its value is.
    constexpr std::size_t key_size = 16;
    for (const std::string& value : values) read_ += key_size + value.size();
    store_.most_read = std::max(store_.most_read, read_);
    return values;
  }

 private:
  struct Store {
    std::vector<Request> next;
    std::vector<Request> published;
    std::size_t most_read = 0;
  };

  SimulatedBootstrap(Pe my_pe, Store& store, boost::context::fiber& launcher)
      : Bootstrap(my_pe, store.next.size()), store_(store), launcher_(launcher) {}

  Store& store_;
  boost::context::fiber& launcher_;
  std::size_t read_ = 0;
};

}  // namespace lamellar::detail
