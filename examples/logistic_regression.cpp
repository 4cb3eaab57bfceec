// Logistic regression on sparse, generated data, by asynchronous stochastic gradient descent. Each
// worker pulls the weights that its batch needs and pushes a step, without waiting for the others.
// With a directory it goes on from the checkpoint there, on any number of PEs. On SIGUSR1 it then
// saves, and exits with status 75.
//
//     lamellar-run -n 4 --max-restarts 3 build/examples/logistic_regression [DIRECTORY [EPOCHS]]
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>
#include <vector>

#include <lamellar/lamellar.hpp>

namespace {

constexpr std::uint64_t features = 2000;
constexpr std::size_t features_per_sample = 10;
constexpr std::size_t samples_per_batch = 50;
constexpr std::size_t batches_per_epoch = 100;
constexpr double learning_rate = 0.1;
constexpr int unfinished_status = 75;

std::atomic<bool> is_warned = false;

using Weights = lamellar::ParameterServer<double>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// Trains on a new batch, whose labels come from weights of +1 and -1. Gives its mean loss.
double train(const Weights& weights, std::mt19937_64& random) {
  std::vector<std::uint64_t> keys(samples_per_batch * features_per_sample);
  for (std::uint64_t& key : keys) key = random() % features;
  const std::vector<double> current = weights.pull(keys).get();

  std::vector<double> steps;
  double loss = 0;
  for (std::size_t first = 0; first < keys.size(); first += features_per_sample) {
    double truth = 0;
    double score = 0;
    for (std::size_t i = first; i < first + features_per_sample; ++i) {
      truth += keys[i] % 2 == 0 ? 1 : -1;
      score += current[i];
    }
    const bool label = std::bernoulli_distribution(sigmoid(truth))(random);
    loss -= std::log(sigmoid(label ? score : -score));
    steps.insert(steps.end(), features_per_sample,
                 learning_rate * ((label ? 1 : 0) - sigmoid(score)));
  }
  weights.push(keys, steps).detach();
  return loss / samples_per_batch;
}

}  // namespace

int main(int argc, char** argv) {
  using lamellar::Checkpoint, lamellar::Role;
  if (argc > 1) std::signal(SIGUSR1, [](int /*number*/) { is_warned = true; });
  const lamellar::World world;
  const long epochs = argc > 2 ? std::atol(argv[2]) : 8;
  if (world.num_pes() == 1 || epochs < 1) {
    std::cerr
        << "logistic_regression: needs two PEs or more, for a server and a worker, and an epoch\n";
    return 1;
  }
  const lamellar::Roles roles(world, world.my_pe() % 3 == 0 ? Role::server : Role::worker);
  const Weights weights(roles, features, 1);
  std::vector<double> losses;  // of the epochs so far

  Checkpoint checkpoint =
      argc > 1 ? Checkpoint(world, argv[1]) : Checkpoint::in_memory(world, "model");
  checkpoint.track("weights", weights);
  checkpoint.track("losses", losses);
  checkpoint.restore();

  while (std::ssize(losses) < epochs) {
    std::mt19937_64 random(losses.size() * world.num_pes() + world.my_pe());
    double loss = 0;
    for (std::size_t i = 0; i < batches_per_epoch && roles.role() == Role::worker; ++i)
      loss += train(weights, random) / static_cast<double>(batches_per_epoch * roles.num_workers());
    losses.push_back(world.all_reduce(loss, lamellar::op::sum));
    checkpoint.save();
    if (world.my_pe() == 0)
      std::cout << "epoch " << losses.size() << ": loss " << losses.back() << '\n';
    // The PEs get the signal at different times, and must agree to stop.
    if (world.all_reduce(is_warned.load(), lamellar::op::bit_or)) return unfinished_status;
  }
  return epochs < 8 || losses.back() < 0.8 * losses.front() ? 0 : 1;
}
