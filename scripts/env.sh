# Sourced by the other scripts: where downloads go, and what the launchers share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/imserver
golangci_version=v2.15.0
cassandra_version=5.0.9
opensearch_version=3.5
dart_version=3.12
# OpenSearch refuses to run as root, and no other user can read root's cache.
opensearch_prefix=$( ((EUID == 0)) && echo /var/cache/imserver || echo "$cache")/opensearch-$opensearch_version
export PATH=$cache/golangci-lint-$golangci_version:$cache/bin:$PATH:/usr/sbin

have() { command -v "$1" >/dev/null; }

# postgres_programs prints the directory of PostgreSQL's server, which Debian keeps off the PATH.
postgres_programs() {
  local initdb
  initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
  [[ -x $initdb ]] && dirname "$initdb"
}

# usage prints the comment that opens the calling script, and fails.
usage() {
  sed -n '2,/^[^#]/s/^# //p' "$0" >&2
  exit 2
}

# port_for DIR prints $PORT, else the port that DIR used before, else a free one.
port_for() {
  local port=${PORT:-}
  [[ -n $port || ! -s $1/port ]] || port=$(cat "$1/port")
  [[ -n $port ]] || port=$(go run -C "$root" ./scripts/freeport) || return
  echo "$port" | tee "$1/port"
}

# running DIR MARK succeeds if DIR's process is alive. MARK is part of its command
# line, so that a process ID that has been reused is never taken for it.
running() {
  [[ -s $1/pid && $(ps -ww -o args= -p "$(cat "$1/pid")") == *"$2"* ]]
}

# launch DIR READY COMMAND... starts a daemon and waits until it logs READY.
launch() {
  local dir=$1 ready=$2 pid deadline=$((SECONDS + 240))
  shift 2
  : >"$dir/log"
  set -m # a process group of its own, so that it outlives a Ctrl-C in this terminal
  nohup "$@" </dev/null >"$dir/log" 2>&1 &
  pid=$!
  set +m
  echo "$pid" >"$dir/pid"
  while ((SECONDS < deadline)) && kill -0 "$pid" 2>/dev/null; do
    grep -q "$ready" "$dir/log" && return
    sleep 0.2
  done
  kill -KILL "$pid" 2>/dev/null || true
  echo "$1 did not start. The end of $dir/log:" >&2
  tail -n 30 "$dir/log" >&2
  return 1
}

# halt DIR MARK SIGNAL signals DIR's process and waits until it is gone.
halt() {
  running "$1" "$2" || return 0
  kill "-$3" "$(cat "$1/pid")"
  while running "$1" "$2"; do sleep 0.2; done
}
