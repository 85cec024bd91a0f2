#!/usr/bin/env bash
# Submits a run or a sweep to Slurm.
#
#   launch/slurm.sh --nodes=2 --gpus=4 --time=8:00:00 -- train --config=anet_unseen --workdir=RUN
#
#   --nodes=N    default 1
#   --gpus=N     on each node (default 1; 0 for none)
#   --dry-run    print the command
#   any other option goes to sbatch, such as --partition=NAME or --gres=gpu:h100:4
#
# `train` takes all GPUs for one run; `sweep` gives each GPU its own runs. Before the time limit
# the job saves and queues itself again. All nodes must see this folder and its Python.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

nodes=1 gpus=1
options=(--job-name=tlrr --output=tlrr-%j.log --open-mode=append --requeue --signal=B:USR1@120)
while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus=*) gpus=${1#*=} ;;
    --dry-run) dry_run=yes ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    --gpus-per-task* | --gpu-bind*) refuse "${1%%=*} hides GPUs that JAX must see. Use --gpus=N." ;;
    --ntasks*) refuse "The tasks follow from --nodes and --gpus; leave out ${1%%=*}." ;;
    --nodes | --gpus | [!-]*) refuse "Options take the form --name=value, unlike '$1'. tlrr's follow --." ;;
    *) options+=("$1") ;;
  esac
  shift
done
check_count --nodes "$nodes" 1
check_count --gpus "$gpus" 0

slots=$((gpus ? gpus : 1))
case ${1-} in
  train) tasks=$slots ;;
  sweep) tasks=1 && set -- sweep "--jobs=$slots" "${@:2}" ;;
  *) refuse "Put 'train' or 'sweep', with its flags, after --." ;;
esac
# The user's options come last, where they win.
if ((gpus)); then options=("--gres=gpu:$gpus" "${options[@]}"); fi
python=$(find_python)
run sbatch "--nodes=$nodes" "--ntasks-per-node=$tasks" "${options[@]}" \
  "$root/launch/slurm_job.sh" "$python" "$@"
