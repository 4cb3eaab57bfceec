// usage: iterate STORE [ATTEMPT PE PHASE STEP MICROSECONDS ACTION]...
// An iterative program whose result depends on every step, and not on the number of PEs. STORE is
// "memory" or a directory. In that attempt, that PE acts so long after that phase (start, restore,
// work, save or end) of that step has begun. ACTION is a signal for itself, or a shell command.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

using lamellar::detail::mix;

constexpr int steps = 8;
constexpr std::size_t elements = 30'000;

class Faults {
 public:
  explicit Faults(std::vector<std::string> words) : words_(std::move(words)) {
    // The World would say these too late.
    const auto variable = [](const char* name) {
      const char* const text = std::getenv(name);
      return std::string(text != nullptr ? text : "");
    };
    std::istringstream(variable("_LAMELLAR_ATTEMPT")) >> attempt_ >> attempt_ >> attempt_;
    pe_ = variable("LAMELLAR_PE_ID");
    setenv("LAUNCHER", std::to_string(getppid()).c_str(), 1);
  }

  void begin(const std::string& phase, int step = 0) {
    for (std::size_t at = 0; at + 6 <= words_.size(); at += 6) {
      if (words_[at] != attempt_ || words_[at + 1] != pe_ || words_[at + 2] != phase ||
          words_[at + 3] != std::to_string(step))
        continue;
      const std::chrono::microseconds delay(std::stoi(words_[at + 4]));
      const auto act = [delay, action = words_[at + 5]] {
        std::this_thread::sleep_for(delay);
        if (std::isdigit(action.front()) != 0) {
          kill(getpid(), std::stoi(action));
        } else if (std::system(action.c_str()) != 0) {
          std::cerr << action << " failed\n";
        }
      };
      delay.count() == 0 ? act() : static_cast<void>(threads_.emplace_back(act));
    }
  }

 private:
  std::vector<std::string> words_;
  std::string attempt_;
  std::string pe_;
  std::vector<std::jthread> threads_;  // so no fault is missed
};

struct State {
  explicit State(const lamellar::World& world)
      : numbers(world, elements, lamellar::Distribution::cyclic),
        grid(world, 50, 11, lamellar::Partition::cols),
        counts(world) {}

  void advance(const lamellar::World& world) {
    std::vector<std::size_t> targets;
    std::vector<std::uint64_t> values;
    for (const auto element : numbers.local_data()) {
      values.push_back(mix(element.load() + numbers.global_index(values.size()) + 1));
      targets.push_back(values.back() % elements);
    }
    world.barrier();
    numbers.batch_add(targets, values).detach();
    for (const std::uint64_t value : values) {
      if (value % 16 != 0) continue;
      counts.post_visit(
          std::to_string(value % 5003), [](std::uint64_t& sum, std::uint64_t more) { sum += more; },
          value);
    }
    grid.fill([this, own = grid.local()](std::size_t i, std::size_t j) {
      return 2 * own(i, j - own.col_begin()) + static_cast<double>(i * step + j);
    });
    ++step;
  }

  [[nodiscard]] std::uint64_t result(const lamellar::World& world) const {
    std::uint64_t all = 0;
    counts.for_each(
        [&](const std::string& key, std::uint64_t sum) { all += mix(sum + std::stoul(key)); });
    all = world.all_reduce(all, lamellar::op::sum);
    for (const std::uint64_t number : numbers.to_vector().get()) all = mix(all + number);
    for (const double cell : grid.get_block(0, 0, grid.rows(), grid.cols()).get())
      all = mix(all + static_cast<std::uint64_t>(cell));
    return all;
  }

  lamellar::AtomicArray<std::uint64_t> numbers;
  lamellar::Matrix<double> grid;
  lamellar::HashMap<std::string, std::uint64_t> counts;
  int step = 0;
};

void run(const std::string& store, Faults& faults) {
  faults.begin("start");
  const lamellar::World world;
  State state(world);
  lamellar::Checkpoint checkpoint = store == "memory"
                                        ? lamellar::Checkpoint::in_memory(world, store)
                                        : lamellar::Checkpoint(world, store);
  checkpoint.track("numbers", state.numbers);
  checkpoint.track("grid", state.grid);
  checkpoint.track("counts", state.counts);
  checkpoint.track("step", state.step);
  faults.begin("restore");
  try {
    checkpoint.restore();
  } catch (const lamellar::Error& error) {
    world.abort(3, error.what());
  }
  if (world.is_recovery()) std::cout << "PE " << world.my_pe() << " stands in\n";
  if (world.my_pe() == 0) {
    std::cout << "attempt " << world.restarts() << " on " << world.num_pes() << " from "
              << state.step << '\n';
  }
  while (state.step < steps) {
    const int step = state.step;
    faults.begin("work", step);
    state.advance(world);
    faults.begin("save", step);
    checkpoint.save();
  }
  const std::uint64_t result = state.result(world);
  if (world.my_pe() == 0) std::cout << "result " << result << '\n';
  faults.begin("end");
}

}  // namespace

int main(int argc, char** argv) {
  Faults faults({argv + 2, argv + argc});
  run(argv[1], faults);
}
