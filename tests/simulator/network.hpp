#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <random>
#include <vector>

#include "backends/lamella.hpp"

namespace lamellar::detail {

/// A network inside one process, which delays, reorders and refuses as its seed decides.
class SimulatedNetwork {
 public:
  using Time = std::chrono::nanoseconds;

  /// The least that a command or a transfer takes.
  static constexpr Time step = std::chrono::microseconds(1);

  /// By default everything takes one step, and so arrives in order.
  struct Conditions {
    std::uint64_t seed = 0;
    Time most_extra_delay{};
    unsigned refusal_percent = 0;
    bool maps = true;  ///< Segments can be read in place, as on shared memory.
  };

  class Endpoint final : public Lamella {
   public:
    Endpoint(SimulatedNetwork& network, Pe my_pe) : network_(network), my_pe_(my_pe) {}

    std::unique_ptr<Segment> expose(const HeapBlock& block) override;
    [[nodiscard]] bool registers_memory() const noexcept override {
      return !network_.conditions_.maps;
    }
    std::byte* map(Pe pe, std::string_view key) override;
    bool transfer(const Transfer& transfer, Completion& completion) override;
    bool send(Pe pe, std::uint64_t header, Bytes payload) override;
    bool poll(CommandSink& sink) override;
    [[nodiscard]] bool may_have_work() const noexcept override;
    Rest arm() override;
    void disarm() noexcept override {}

    /// `Time::max()` when nothing is on its way here.
    [[nodiscard]] Time next_arrival() const noexcept;

    std::vector<Pe> destinations;  ///< Of each command, until a test clears it.

   private:
    /// A command that arrives, or a transfer that completes.
    struct Event {
      Time due;
      std::uint64_t number = 0;
      std::function<void(CommandSink&)> happen;
    };
    static bool is_later(const Event& one, const Event& other) noexcept;

    void expect(std::function<void(CommandSink&)> happen);

    SimulatedNetwork& network_;
    const Pe my_pe_;
    std::vector<Event> events_;  // a heap, with the earliest first
  };

  /// What is sent to a PE from `present` on is lost.
  SimulatedNetwork(std::size_t present, const Conditions& conditions);

  [[nodiscard]] bool is_empty() const noexcept { return in_flight_ == 0; }
  [[nodiscard]] std::uint64_t events() const noexcept { return events_; }
  /// Differs between two runs unless the same was sent at the same times.
  [[nodiscard]] std::uint64_t digest() const noexcept { return digest_; }

  Time now{};
  std::mt19937_64 random;
  std::deque<Endpoint> endpoints;

  /// Called whenever a PE looks for work or would sleep, so that others can run.
  std::function<void(Pe pe, bool would_sleep)> on_pause;

 private:
  bool refuses() { return random() % 100 < conditions_.refusal_percent; }
  Time draw_delay();

  const Conditions conditions_;
  std::uint64_t events_ = 0;
  std::uint64_t in_flight_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace lamellar::detail
