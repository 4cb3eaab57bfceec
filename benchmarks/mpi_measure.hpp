// Timing and reporting for the baselines that MPI starts.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace bench {

inline int rank = 0;
inline int ranks = 0;  // read at run time, so the kernels cannot specialise on it

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "wrong result: %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// Median seconds of five runs after one warm-up, barrier to barrier. `prepare` is not timed.
inline double seconds(const std::function<void()>& run, const std::function<void()>& prepare = {}) {
  std::vector<double> times;
  for (int i = 0; i < 6; ++i) {
    if (prepare) prepare();
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    run();
    MPI_Barrier(MPI_COMM_WORLD);
    if (i > 0) times.push_back(MPI_Wtime() - start);
  }
  std::ranges::sort(times);
  return times[2];
}

inline void report(const std::string& name, double value, const char* unit) {
  if (rank == 0) std::printf("%s %.4g %s\n", name.c_str(), value, unit);
}

inline void latency(const char* name, int count, const std::function<void()>& step) {
  const double time = seconds([&] {
    for (int i = 0; i < count; ++i) step();
  });
  report(name, time / count * 1e6, "us");
}

inline void start_on_two_ranks() {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(ranks == 2, "run this on two ranks");
}

}  // namespace bench
