// Logistic regression on sparse, generated data, by asynchronous stochastic gradient descent. Each
// worker pulls the weights that its batch needs and pushes a step, without waiting for the others.
//
//     lamellar-run -n 4 build/examples/logistic_regression
#include <array>
#include <cmath>
#include <cstdint>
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

int main() {
  using lamellar::Role;
  const lamellar::World world;
  if (world.num_pes() == 1) {
    std::cerr << "logistic_regression: needs two PEs or more, for a server and a worker\n";
    return 1;
  }
  const lamellar::Roles roles(world, world.my_pe() % 3 == 0 ? Role::server : Role::worker);
  const Weights weights(roles, features, 1);
  const auto workers = roles.team(Role::worker);
  if (!workers) return 0;  // a server serves until every PE has left main

  std::mt19937_64 random(roles.rank());
  std::array<double, 8> losses{};
  for (std::size_t epoch = 0; double& loss : losses) {
    for (std::size_t i = 0; i < batches_per_epoch; ++i) loss += train(weights, random);
    loss = workers->all_reduce(loss / batches_per_epoch, lamellar::op::mean);
    if (roles.rank() == 0) std::cout << "epoch " << ++epoch << ": loss " << loss << '\n';
  }
  return losses.back() < 0.8 * losses.front() ? 0 : 1;
}
