#!/usr/bin/env bash
# What tpu.sh runs on each host of a TPU. Everything it makes lies in ~/tlrr-launch.
set -euo pipefail

script=$(realpath "$0")
mkdir -p ~/tlrr-launch/files
cd ~/tlrr-launch
home=$PWD

# The job holds this lock for as long as it lives, so a reboot leaves nothing stale.
is_running() { ! flock --nonblock job.lock true; }

claim() {
  exec 9>job.lock
  flock --wait 1 9 || { echo "A job is running on $(hostname). Stop it first." >&2 && exit 1; }
}

action=$1
shift
case $action in
  setup)
    claim
    rm -rf source job.status && mkdir source
    tar -xzf ~/tlrr-launch.tar.gz -C source
    # The image's own Python is too old for JAX, so uv brings another.
    [[ -x uv/bin/uv ]] || python3 -m pip install --quiet --target uv uv
    [[ -d venv/lib/python$(cat source/.python-version) ]] || rm -rf venv
    [[ -d venv ]] || uv/bin/uv venv --quiet --python "$(cat source/.python-version)" venv
    uv/bin/uv pip install --quiet --python venv --constraint source/requirements.txt \
      --reinstall-package tlrr-jax './source[gcs]' 'jax[tpu]'
    JAX_PLATFORMS=tpu venv/bin/python -c 'import jax; print(jax.local_devices())'
    ;;
  fetch) gcloud storage cp --recursive "$1" files/ ;;
  start)
    claim
    rm -f job.status
    setsid bash "$script" job "$@" </dev/null >>job.log 2>&1 &
    echo $! >job.pid
    ;;
  job)
    trap : TERM # Outlive tlrr, to record how it ended.
    export JAX_PLATFORMS=tpu,cpu PYTHONUNBUFFERED=1
    if [[ $1 == sweep ]]; then
      # One chip, without waiting for the other hosts. Each of the sweep's workers picks its own.
      export TPU_VISIBLE_CHIPS=0 TPU_PROCESS_BOUNDS=1,1,1 TPU_CHIPS_PER_PROCESS_BOUNDS=1,1,1
    fi
    status=0
    (cd files && exec "$home/venv/bin/python" -m tlrr_jax "$@") || status=$?
    case $status in
      0) outcome=finished ;;
      143) outcome=interrupted ;;
      *) outcome="failed with status $status" ;;
    esac
    [[ -e job.status ]] || echo "$outcome" >job.status
    ;;
  status)
    if is_running; then echo running; else cat job.status 2>/dev/null || echo idle; fi
    ;;
  follow)
    if is_running; then tail -n 200 -f --pid="$(cat job.pid)" job.log; else tail -n 200 job.log; fi
    ;;
  tail) tail -n 40 job.log ;;
  stop)
    if is_running; then
      echo stopped >job.status
      kill -TERM -- "-$(cat job.pid)"
      flock --wait 120 job.lock true
    fi
    ;;
esac
