#!/usr/bin/env bash
# The batch script that slurm.sh submits: slurm_job.sh PYTHON train|sweep FLAGS...
set -uo pipefail

most_restarts=50
kind=$2
tlrr=("$1" -m tlrr_jax "${@:2}")
# From Slurm 22.05 to 23.02, srun does not inherit sbatch's --cpus-per-task.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# Slurm sends USR1 shortly before the time limit. SIGTERM makes the tasks save and exit.
out_of_time=''
trap 'out_of_time=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
trap : TERM # Cancelled or preempted: stay until the tasks have saved.

# Runs a job step. If it does not finish, neither does the job.
step() {
  srun "$@" &
  local pid=$! status
  # Traps run only during `wait`, and end it early.
  while kill -0 "$pid" 2>/dev/null; do wait "$pid"; done
  wait "$pid"
  status=$?
  if ((status == 0)); then return; fi
  if [[ $out_of_time ]] && ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
  fi
  exit "$status"
}

if ((SLURM_NTASKS == 1)); then
  step "${tlrr[@]}"
elif [[ $kind == train ]]; then
  step --kill-on-bad-exit=1 "${tlrr[@]}" --distributed
else
  # shellcheck disable=SC2016 # Each task expands its own number.
  step bash -c 'exec "$@" "--share=$SLURM_PROCID/$SLURM_NTASKS"' share "${tlrr[@]}"
  step --nodes=1 --ntasks=1 "${tlrr[@]}" # Finds every run finished, and prints the table.
fi
