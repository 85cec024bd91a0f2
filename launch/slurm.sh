#!/usr/bin/env bash
# Submits a run or a sweep to Slurm.
#
#   launch/slurm.sh --nodes=2 --gpus=4 --time=8:00:00 -- train --config=anet_unseen --workdir=RUN
#
#   --nodes=N           default 1
#   --gpus=N            on each node (default 1; 0 for none)
#   --gres=gpu:TYPE:N   the same, of one type; so is --gpus-per-node=TYPE:N
#   --cpus-per-task=N   default: 4 for each GPU of the task
#   --dry-run           print the command
#   any other option goes to sbatch, such as --partition=NAME
#
# `train` takes all GPUs for one run; `sweep` gives each GPU its own runs. Before the time limit
# the job saves and queues itself again. All nodes must see this folder and its Python.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

nodes=1 gpus='' gpu=gpu other_resources='' cores_per_gpu=4
options=(--job-name=tlrr --output=tlrr-%j.log --open-mode=append --requeue --signal=B:USR1@120)

# Takes N, TYPE:N or TYPE. The tasks follow from the count, so every option must give the same.
ask_for_gpus() {
  local count=1
  case $1 in
    *:*) gpu=gpu:${1%:*} count=${1##*:} ;;
    *[A-Za-z]*) gpu=gpu:$1 ;;
    *) count=$1 ;;
  esac
  [[ ${gpus:-$count} == "$count" ]] || refuse "The options ask for both $gpus and $count GPUs a node."
  gpus=$count
}

ask_for_resources() {
  local resource resources
  IFS=, read -ra resources <<<"$1,"
  for resource in "${resources[@]}"; do
    case $resource in
      gpu) ask_for_gpus 1 ;;
      gpu:*) ask_for_gpus "${resource#gpu:}" ;;
      *) other_resources+=,$resource ;;
    esac
  done
}

while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus=*) check_count --gpus "${1#*=}" 0 && ask_for_gpus "${1#*=}" ;;
    --gpus-per-node=*) ask_for_gpus "${1#*=}" ;;
    --gres=*) ask_for_resources "${1#*=}" ;;
    --cpus-per-gpu=*) cores_per_gpu=${1#*=} ;; # sbatch refuses it beside --cpus-per-task.
    --dry-run) dry_run=yes ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    --gpus-per-task* | --gpu-bind*) refuse "${1%%=*} hides GPUs that JAX must see. Use --gpus=N." ;;
    --ntasks* | -[nNG]*) refuse "The tasks follow from --nodes and --gpus; leave out ${1%%=*}." ;;
    --nodes | --gpus | [!-]*) refuse "Options take the form --name=value, unlike '$1'. tlrr's follow --." ;;
    *) options+=("$1") ;;
  esac
  shift
done
gpus=${gpus:-1}
check_count --nodes "$nodes" 1
check_count "The number of GPUs" "$gpus" 0
check_count --cpus-per-gpu "$cores_per_gpu" 1

slots=$((gpus ? gpus : 1))
case ${1-} in
  train) tasks=$slots ;;
  sweep) tasks=1 && set -- sweep "--jobs=$slots" "${@:2}" ;;
  *) refuse "Put 'train' or 'sweep', with its flags, after --." ;;
esac
# Some releases of Slurm set SLURM_NTASKS, which JAX reads, only if --ntasks is given.
layout=("--nodes=$nodes" "--ntasks=$((nodes * tasks))" "--ntasks-per-node=$tasks")
layout+=("--cpus-per-task=$((cores_per_gpu * slots / tasks))")
gres=$other_resources
if ((gpus)); then gres=,$gpu:$gpus$gres; fi
if [[ $gres ]]; then layout+=("--gres=${gres#,}"); fi
python=$(find_python)
# The user's options come last, where they win.
run sbatch "${layout[@]}" "${options[@]}" "$root/launch/slurm_job.sh" "$python" "$@"
