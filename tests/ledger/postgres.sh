#!/bin/sh
# postgres.sh DIRECTORY PORT: execs a temporary PostgreSQL server on loopback, which exits with its
# parent. DIRECTORY is empty, or was used by this script before.
set -eu
directory=$1
port=$2
bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
[ -x "$bin/initdb" ] || { echo "PostgreSQL is not installed: run tests/run" >&2; exit 1; }

set -- setpriv --pdeathsig QUIT
if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses to run as root
  chown postgres: "$directory"
  set -- "$@" --reuid postgres --regid postgres --clear-groups
fi
cd "$directory"
if [ ! -f data/PG_VERSION ]; then
  "$@" "$bin/initdb" --pgdata data --username holdpoint --auth trust --encoding UTF8 \
    --no-locale --no-sync >/dev/null
fi
exec "$@" "$bin/postgres" -D data -h 127.0.0.1 -p "$port" -k '' 2>>log
