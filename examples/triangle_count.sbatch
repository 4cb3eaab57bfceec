#!/bin/bash
# Counts a graph's triangles on two nodes. From the top of the source tree:
#
#     sbatch examples/triangle_count.sbatch GRAPH [BUILD_DIRECTORY]
#
# Options on sbatch's command line beat these. One PE on each NUMA domain, with its cores as
# --cpus-per-task, is a good place to start.
#SBATCH --job-name=triangle_count
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --time=10:00
set -euo pipefail
graph=${1:?give the path of a graph that every node can read}
build=${2:-build}

# Slurm 22.05 does not pass --cpus-per-task on to srun. `srun --mpi=list` shows whether the cluster
# has pmix; pmi2 works as well.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit \
  "$build/examples/triangle_count" "$graph"
