#!/bin/bash
# A campaign as SLURM job arrays:  bash slurm-array.sbatch STUDY.toml RUNS_IN_A_BATCH PROGRAM [ARGUMENT...]
#
# Each batch is an array with a task for each run. A short job after it tells the results and submits the next
# batch, until the budget is spent. The same command carries on a campaign that was cancelled.
#
# PROGRAM is given two more arguments: a CSV file with a header and one run (id, parameters, seed), and a CSV
# file to write, with a header and one row of outputs. `hint-adaptive` must be on the PATH that you submit
# with, and this folder on a shared disk with working locks. Set one run's needs in the lines below.
#
# Checked by running it in bash, with a stand-in for sbatch. Not run under SLURM itself.
#
#SBATCH --job-name=hint-campaign
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --time=02:00:00
set -euo pipefail
shopt -s nullglob

if [[ ${1:-} == --task ]]; then
    task=$2/$SLURM_ARRAY_TASK_ID
    sed -n "1p;$((SLURM_ARRAY_TASK_ID + 1))p" "$2/runs.csv" >"$task.in.csv"
    "${@:3}" "$task.in.csv" "$task.out.csv"
    # The result appears whole or not at all.
    cut -d, -f1 "$task.in.csv" | paste -d, - "$task.out.csv" >"$task.part"
    mv "$task.part" "$task.result.csv"
    exit
fi

ended=
if [[ ${1:-} == --after ]]; then
    ended=$2
    shift 2
fi
if (($# < 3)); then
    echo "usage: bash $0 STUDY.toml RUNS_IN_A_BATCH PROGRAM [ARGUMENT...]" >&2
    exit 2
fi
study=$1
batches=${study%.toml}-batches

if [[ $ended ]]; then
    results=("$ended"/*.result.csv)
    if ((${#results[@]} == 0)); then
        echo "No run in $ended gave a result. Mend the cause, and give the same command again." >&2
        exit 1
    fi
    hint-adaptive tell "$study" "${results[@]}"
    # What is still out has failed, or met its time limit.
    hint-adaptive ask "$study" --pending | cut -d, -f1 |
        sed '1s/$/,failure/; 2,$s/$/,its job ended without a result/' >"$ended/failed.csv"
    hint-adaptive tell "$study" "$ended/failed.csv"
else
    results=("$batches"/*/*.result.csv)
    if ((${#results[@]})); then hint-adaptive tell "$study" "${results[@]}"; fi
fi

mkdir -p "$batches"
batch=$(mktemp -d "$batches/$(date +%Y%m%d-%H%M%S)-XXXX")
if [[ ! $ended ]]; then hint-adaptive ask "$study" --pending -o "$batch/runs.csv"; fi
if [[ $ended ]] || (($(wc -l <"$batch/runs.csv") == 1)); then
    hint-adaptive ask "$study" -n "$2" -o "$batch/runs.csv"
fi
runs=$(($(wc -l <"$batch/runs.csv") - 1))
if ((runs == 0)); then
    rm -r "$batch"
    exec hint-adaptive report "$study"
fi
array=$(sbatch --parsable --array="1-$runs" --output="$batch/%a.log" "$0" --task "$batch" "${@:3}")
sbatch --dependency="afterany:${array%%;*}" --time=00:20:00 --output="$batch/after.log" "$0" --after "$batch" "$@"
