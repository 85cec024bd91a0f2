#!/usr/bin/env bash
# Runs this checkout on a Cloud TPU, of one host or many.
#
#   launch/tpu.sh ACTION NAME --zone=ZONE [OPTIONS] [-- train|sweep FLAGS...]
#
#   create      make the TPU, and wait until it is ready
#   setup       install this checkout on every host, and copy files there
#   run         start the command on every host; it outlives this terminal
#   status      say how the command is doing on each host
#   logs        follow its output
#   stop        make it save and exit
#   delete      delete the TPU, if this script made it for you
#   supervise   create, set up and run; do so again after each preemption; delete at the end
#
#   --project=ID        default: gcloud's
#   --type=TYPE         to create, such as v5litepod-16
#   --runtime=NAME      default: the one that JAX needs for the type
#   --spot              cheaper, and may be taken away
#   --queued            wait in the queue for capacity; give it to every action
#   --create=FLAG       one more flag for gcloud's create, such as --create=--network=NAME
#   --copy=PATH         a file, folder or gs:// address to put in the command's working folder
#   --worker=N|all      whose logs to follow (default all)
#   --restarts=N        supervise gives up after this many (default 20)
#   --keep              supervise leaves the TPU at the end
#   --dry-run           print the commands
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

poll_seconds=${TLRR_POLL_SECONDS:-30}
# A random mark of this user's, put on each TPU as a label. Only TPUs that bear it are deleted.
mark_file=${XDG_STATE_HOME:-$HOME/.local/state}/tlrr/tpu-owner
shipped=(pyproject.toml requirements.txt .python-version README.md LICENSE configs data_prep tlrr_jax)

case ${1---help} in -h | --help) show_help ;; esac
action=$1 name=${2-}
[[ $name =~ ^[a-z][a-z0-9-]*$ ]] || refuse "Name the TPU after the action, in a-z, 0-9 and -."
shift 2
zone='' type='' runtime='' queued='' keep='' followed=all restarts=20
place=() creating=() copies=()
while (($#)); do
  case $1 in
    --zone=*) zone=${1#*=} && place+=("$1") ;;
    --project=*) place+=("$1") ;;
    --type=*) type=${1#*=} ;;
    --runtime=*) runtime=${1#*=} ;;
    --spot) creating+=("$1") ;;
    --queued) queued=yes ;;
    --create=--labels*) refuse "This script sets --labels, to know its own TPUs." ;;
    --create=*) creating+=("${1#*=}") ;;
    --copy=gs://*) copies+=("${1#*=}") ;;
    --copy=*)
      [[ -e ${1#*=} ]] || refuse "--copy: there is nothing at '${1#*=}'."
      copies+=("$(cd -- "$(dirname -- "${1#*=}")" && pwd)/$(basename -- "${1#*=}")")
      ;;
    --worker=*) followed=${1#*=} ;;
    --restarts=*) restarts=${1#*=} ;;
    --keep) keep=yes ;;
    --dry-run) dry_run=yes ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    *) refuse "Unknown option '$1'. Options take the form --name=value; tlrr's follow --." ;;
  esac
  shift
done
[[ $zone ]] || refuse "Give --zone=ZONE."
check_count --restarts "$restarts" 0
command=("$@")

group=tpu-vm state_key=state mark_key=labels.tlrr_owner
if [[ $queued ]]; then
  group=queued-resources state_key=state.state mark_key="tpu.nodeSpec[0].node.$mark_key"
fi
scratch=$(mktemp -d) own_agent=''
trap 'rm -rf "$scratch"; if [[ $own_agent ]]; then ssh-agent -k >/dev/null; fi' EXIT

# To reach several hosts at once, gcloud needs its key in an SSH agent. If the user's lacks it, one
# is started for as long as this script runs. Any passphrase is asked for now, not after the queue.
load_key() {
  local key=$HOME/.ssh/google_compute_engine fingerprint settings
  if [[ $dry_run ]]; then return; fi
  if [[ ! -e $key ]]; then
    say "Making gcloud's SSH key, as gcloud would on its first login."
    (umask 077 && mkdir -p "${key%/*}")
    ssh-keygen -q -t rsa -f "$key" || refuse "Could not make $key."
  fi
  fingerprint=$(ssh-keygen -l -f "$key" | cut -d ' ' -f 2) || refuse "Could not read $key."
  if [[ $(ssh-add -l 2>/dev/null) == *"$fingerprint"* ]]; then return; fi
  settings=$(ssh-agent -s) || refuse "Could not start ssh-agent, which gcloud needs."
  eval "$settings" >/dev/null
  own_agent=yes
  ssh-add -q "$key" || refuse "gcloud needs its key in the SSH agent. Run: ssh-add $key"
}

tpus() { run gcloud compute tpus "$@" "${place[@]}"; }

on_worker() {
  tpus tpu-vm ssh "$name" "--worker=$1" "--command=$(quoted bash tlrr-launch.sh "${@:2}")"
}

# describe GROUP KEY ASSUMED: a field of the TPU, or ABSENT. A dry run says ASSUMED.
describe() {
  if [[ $dry_run ]]; then echo "$3" && return; fi
  if tpus "$1" describe "$name" "--format=value($2)" 2>"$scratch/error"; then return; fi
  if grep -q NOT_FOUND "$scratch/error"; then echo ABSENT && return; fi
  cat "$scratch/error" >&2
  return 1
}

# One of: ready, coming, absent, gone (it exists, and will not run again), unknown (gcloud failed).
state() {
  case $(describe "$group" "$state_key" "$1") in
    READY | ACTIVE) echo ready ;;
    ABSENT) echo absent ;;
    PREEMPTED | TERMINATED | STOPPED | SUSPENDED | FAILED) echo gone ;;
    '') echo unknown ;;
    *) echo coming ;;
  esac
}

# Waits out creation, repairs and brief faults of gcloud.
settled_state() {
  local now faults=0
  while now=$(state "$1") && [[ $now == coming || $now == unknown ]]; do
    if [[ $now == coming ]]; then faults=0; elif ((++faults == 5)); then break; fi
    sleep "$poll_seconds"
  done
  echo "$now"
}

mark() {
  if [[ $dry_run ]]; then echo YOUR_MARK && return; fi
  if [[ ! -s $mark_file ]]; then
    mkdir -p "${mark_file%/*}"
    (set -o noclobber && od -An -N12 -tx1 /dev/urandom | tr -d ' \n' >"$mark_file")
  fi
  cat "$mark_file"
}

is_ours() {
  local own
  own=$(mark) && [[ $own && $(describe "$group" "$mark_key" "$own") == "$own" ]]
}

check_type() {
  [[ $type ]] || refuse "Give --type, such as --type=v5litepod-16."
  case $runtime/$type in
    /v[234]-*) runtime=tpu-ubuntu2204-base ;;
    /v5litepod-*) runtime=v2-alpha-tpuv5-lite ;;
    /v5p-*) runtime=v2-alpha-tpuv5 ;;
    /v6e-*) runtime=v2-alpha-tpuv6e ;;
    /*) refuse "No runtime is known for --type=$type. Give --runtime." ;;
  esac
}

check_command() {
  case ${1-} in train | sweep) ;; *) refuse "Put 'train' or 'sweep', with its flags, after --." ;; esac
  if [[ " $* " =~ \ --workdir[=\ ]gs:// ]]; then return; fi
  [[ $action == run ]] || refuse "Give --workdir=gs://BUCKET/NAME: the TPU's disk goes with it."
  say "Without --workdir=gs://..., the run is lost with the TPU, and its hosts share no folder."
}

create() {
  local flags=("--version=$runtime")
  if [[ $queued ]]; then flags=("--runtime-version=$runtime" "--node-id=$name"); fi
  say "Creating $name, and waiting for it."
  tpus "$group" create "$name" "--accelerator-type=$type" "${flags[@]}" \
    "--labels=tlrr_owner=$(mark)" ${creating[@]+"${creating[@]}"} || return
  [[ $(settled_state READY) == ready ]] || { say "$name did not become ready." && return 1; }
}

setup() {
  local path
  run tar -czf "$scratch/tlrr-launch.tar.gz" --exclude=__pycache__ -C "$root" "${shipped[@]}" &&
    run cp "$root/launch/tpu_worker.sh" "$scratch/tlrr-launch.sh" &&
    tpus tpu-vm scp "$scratch"/tlrr-launch.{tar.gz,sh} "$name:" --worker=all &&
    on_worker all setup || return
  for path in ${copies[@]+"${copies[@]}"}; do
    case $path in
      gs://*) on_worker all fetch "$path" ;;
      *) tpus tpu-vm scp "$path" "$name:tlrr-launch/files/" --worker=all --recurse ;;
    esac || return
  done
}

start() {
  local hosts host
  if [[ ${command[0]} == train ]]; then
    on_worker all start "${command[@]}" --distributed
    return
  fi
  hosts=$(describe tpu-vm 'networkEndpoints.len()' 2) && check_count "The host count" "$hosts" 1 || return
  for ((host = 0; host < hosts; host++)); do
    on_worker "$host" start sweep --jobs=auto "${command[@]:1}" "--share=$host/$hosts" || return
  done
}

delete() {
  is_ours || refuse "$name does not exist, or this script did not create it for you. Nothing was deleted."
  tpus "$group" delete "$name" --quiet ${queued:+--force}
}

# Waits for the command to end. Says: finished, failed, stopped or interrupted.
outcome() {
  local hosts
  if [[ $dry_run ]]; then echo finished && return; fi
  while sleep "$poll_seconds"; do
    case $(state READY) in absent | gone) echo interrupted && return ;; esac
    hosts=$(on_worker all status 2>/dev/null) || continue
    case $hosts in
      *stopped*) echo stopped ;;
      *interrupted* | *idle*) echo interrupted ;;
      *failed*) echo failed ;;
      *running* | '') continue ;;
      *) echo finished ;;
    esac
    return
  done
}

# Brings the TPU and the command up, from wherever they stand.
bring_up() {
  case $(settled_state ABSENT) in
    unknown) refuse "gcloud cannot say how $name is. It was left as it is, and may still cost money." ;;
    absent) create || return ;;
    gone) delete && create || return ;;
    ready)
      if ((attempt == 0)) && [[ $(on_worker all status 2>/dev/null) == *running* ]]; then
        say "A command is already running on $name. Watching that one."
        return
      fi
      if ((attempt)); then on_worker all stop || true; fi
      ;;
  esac
  setup && start
}

supervise() {
  local ending
  trap 'say "No longer watching. $name goes on, and costs money, until you delete it."; exit 130' INT TERM
  for ((attempt = 0; attempt <= restarts; attempt++)); do
    ending=failed
    if bring_up; then ending=$(outcome); fi
    if [[ $ending == failed ]]; then
      # When one host is taken away, the others fail before the TPU's state says why.
      sleep "$poll_seconds"
      if [[ $(state READY) != ready ]]; then ending=interrupted; fi
    fi
    if [[ $ending != interrupted ]]; then break; fi
    say "$name was lost, or could not be had (attempt $((attempt + 1)) of $((restarts + 1)))."
  done
  if [[ $(state READY) == ready ]]; then on_worker all tail || true; fi
  if [[ ! $keep && $ending != stopped ]] && is_ours; then
    delete
  elif [[ $(state READY) != absent ]]; then
    say "$name was left as it is, and may still cost money."
  fi
  [[ $dry_run ]] || say "Outcome: $ending."
  [[ $ending == finished ]]
}

[[ $dry_run ]] || command -v gcloud >/dev/null || refuse "There is no gcloud on the PATH."
case $action in
  create) check_type && create ;;
  setup) load_key; setup ;;
  run) check_command "$@"; load_key; start ;;
  status | stop) load_key; on_worker all "$action" ;;
  logs) load_key; on_worker "$followed" follow ;;
  delete) delete ;;
  supervise)
    check_type && check_command "$@"
    load_key
    supervise
    ;;
  *) refuse "Unknown action '$action'. See --help." ;;
esac
