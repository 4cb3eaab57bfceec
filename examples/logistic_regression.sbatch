#!/bin/bash
# Trains for longer than the time limit allows. Shortly before the limit Slurm warns the PEs, they
# save and stop, and the job goes back into the queue. From the top of the source tree:
#
#     sbatch examples/logistic_regression.sbatch CHECKPOINT_DIRECTORY EPOCHS [BUILD_DIRECTORY]
#
# The warning must come earlier than an epoch and a save take.
#SBATCH --job-name=logistic_regression
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail
directory=${1:?give a directory that every node can write}
epochs=${2:?give the number of epochs}
build=${3:-build}

srun --mpi="${SLURM_MPI_TYPE:-pmix}" "$build/examples/logistic_regression" "$directory" "$epochs"
status=$?
[ $status != 75 ] || scontrol requeue "$SLURM_JOB_ID"
exit $status
