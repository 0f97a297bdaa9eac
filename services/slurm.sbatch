#!/bin/bash
# The service as a SLURM job on one node:  sbatch slurm.sbatch [STATE_FOLDER [SERVE_OPTION...]]
#
# Shortly before its time limit it stops gracefully and queues itself again, until you `scancel` it. Every
# study then carries on. `hint-adaptive` must be on the PATH that you submit with. Reach it by the `ssh -L`
# line in the job's output, with the token in STATE_FOLDER/token.
#
# Checked by running it in bash, with a stand-in for scontrol. Not run under SLURM itself.
#
#SBATCH --job-name=hint-adaptive
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# It must outlast the job, on a file system with working locks.
state=${1:-$PWD/hint-state}
port=$((20000 + SLURM_JOB_ID % 10000))
echo "ssh -L 8642:127.0.0.1:$port $(hostname)"

# The link with the token stays out of the job's output, which others may be able to read.
hint-adaptive serve --state "$state" --port "$port" "${@:2}" >/dev/null &
service=$!

stop() {
    kill -TERM "$service"
    wait "$service"
}
trap 'stop; exit' TERM
trap 'stop; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$service"
status=$?
# Ray has died, and a new start mends that.
if ((status == 75)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
