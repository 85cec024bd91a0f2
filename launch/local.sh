#!/usr/bin/env bash
# Trains one run with several processes on this machine, joined over loopback.
#
#   launch/local.sh [OPTIONS] -- train --config=quickstart --workdir=runs/two
#
#   --processes=N   how many (default 2)
#   --devices=N     CPU devices for each (default 1)
#   --gpus          give process I GPU I instead
#   --port=N        for the coordinator (default: a free one)
#   --dry-run       print the commands
#
# Ctrl-C or SIGTERM saves and stops them all. The same command resumes.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

processes=2 devices=1 gpus='' port=''
grace_seconds=${TLRR_GRACE_SECONDS:-30}
while (($#)); do
  case $1 in
    --processes=*) processes=${1#*=} ;;
    --devices=*) devices=${1#*=} ;;
    --port=*) port=${1#*=} ;;
    --gpus) gpus=yes ;;
    --dry-run) dry_run=yes ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    *) refuse "Unknown option '$1'. Options take the form --name=value; tlrr's follow --." ;;
  esac
  shift
done
[[ ${1-} == train ]] || refuse "Put 'train' and its flags after --. For a sweep, use its --jobs."
check_count --processes "$processes" 1
check_count --devices "$devices" 1
python=$(find_python)
free_port='import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
port=${port:-$("$python" -c "$free_port")}
check_count --port "$port" 1

pids=()
signal_all() { kill "-$1" "${pids[@]}" 2>/dev/null || true; }
trap 'signal_all TERM' INT TERM HUP

for ((process = 0; process < processes; process++)); do
  # A proxy in the environment would make the processes wait for each other forever.
  command=(env no_grpc_proxy=127.0.0.1)
  if [[ $gpus ]]; then
    command+=("JAX_LOCAL_DEVICE_IDS=$process")
  else
    command+=(JAX_PLATFORMS=cpu "JAX_NUM_CPU_DEVICES=$devices")
  fi
  command+=("$python" -m tlrr_jax "$@")
  command+=("--coordinator=127.0.0.1:$port" "--processes=$processes" "--process=$process")
  if [[ $dry_run ]]; then
    echo "$(quoted "${command[@]}") &"
  else
    "${command[@]}" &
    pids+=($!)
  fi
done
if [[ $dry_run ]]; then echo wait && exit; fi

# The first failure decides the exit status. The others would wait for that process, so they go too.
status=0 deadline=''
while ((${#pids[@]})); do
  sleep 0.1 || true
  for process in "${!pids[@]}"; do
    if kill -0 "${pids[process]}" 2>/dev/null; then continue; fi
    ended=0
    wait "${pids[process]}" || ended=$?
    unset 'pids[process]'
    if ((ended && !status)); then
      status=$ended deadline=$((SECONDS + grace_seconds))
      say "Process $process ended with status $status."
      if ((${#pids[@]} && status != 143)); then signal_all TERM; fi
    fi
  done
  if [[ $deadline ]] && ((${#pids[@]} && SECONDS > deadline)); then signal_all KILL; fi
done
exit "$status"
