# shellcheck shell=bash
# What the launchers share. They are written for Bash 3.2, which macOS ships.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dry_run=

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

refuse() {
  say "$@"
  exit 2
}

# A script's help is the comment at its top.
show_help() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  exit
}

# The arguments as one line, which any POSIX shell splits into the same words again.
quoted() {
  local word line='' quote="'" escaped="'\\''"
  for word; do
    case $word in
      '' | *[!A-Za-z0-9_./:=@,+-]*) word=\'${word//$quote/$escaped}\' ;;
    esac
    line+=" $word"
  done
  printf '%s\n' "${line# }"
}

run() {
  if [[ $dry_run ]]; then quoted "$@"; else "$@"; fi
}

check_count() {
  [[ $2 =~ ^(0|[1-9][0-9]{0,5})$ && $2 -ge $3 ]] || refuse "$1 takes a whole number from $3, not '$2'."
}

# $PYTHON, else the environment that bootstrap.py made, else the one that is active.
find_python() {
  local python=python3
  if [[ -x $root/.venv/bin/python ]]; then python=$root/.venv/bin/python; fi
  command -v "${PYTHON:-$python}" || refuse "There is no ${PYTHON:-$python}. Set PYTHON."
}
