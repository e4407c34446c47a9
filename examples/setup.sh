# shellcheck shell=bash
# Set-up shared by examples/quickstart, tests/run, tests/bench/run and .ci/run. Source it.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

run_as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

update_package_lists() {
  [ -n "${package_lists_updated:-}" ] || run_as_root apt-get update -qq
  package_lists_updated=yes
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. The equivalents of these are needed: $*" >&2
    return
  fi
  local name missing=()
  for name in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}"
  update_package_lists
  run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# unpack_program PROGRAM PACKAGE: unpacks the package under build/tools, as installing it would start
# a server on this machine.
unpack_program() {
  local tools=$root/build/tools
  export PATH=$PATH:/usr/sbin:$tools/usr/bin:$tools/usr/sbin
  command -v "$1" >/dev/null && return
  update_package_lists
  mkdir -p "$tools"
  (cd "$tools" && apt-get download -qq "$2" && dpkg-deb -x "$2"_*.deb . && rm "$2"_*.deb)
}

# check_version NAME MINIMUM FOUND: the toolchain is the user's, so it is checked and not installed.
check_version() {
  [ -n "$3" ] && printf '%s\n' "$2" "$3" | sort --version-sort --check=quiet && return
  echo "Holdpoint needs $1 $2 or later on PATH, and found ${3:-none}." >&2
  exit 1
}

install_build_packages() {
  check_version GCC 16 "$("${CXX:-c++}" -dumpfullversion 2>/dev/null)"
  check_version CMake 4.4 "$(cmake --version 2>/dev/null | sed -n 's/^cmake version //p')"
  local boost=""
  # Debian 12's default Boost, 1.74, has neither JSON nor URL.
  if grep -qs 'VERSION_CODENAME=bookworm' /etc/os-release; then boost=1.81; fi
  install_packages libc6-dev binutils ninja-build pkg-config ca-certificates curl bubblewrap \
    "libboost$boost-dev" "libboost-json$boost-dev" "libboost-url$boost-dev" \
    libyaml-cpp-dev libssl-dev libpq-dev libsqlite3-dev libcli11-dev libfmt-dev libutf8proc-dev \
    libre2-dev zlib1g-dev libzstd-dev libcjose-dev libjansson-dev libbrotli-dev tao-pegtl-dev \
    libjemalloc-dev
}

install_npm_packages() {
  check_version Node.js 26 "$(node -p process.versions.node 2>/dev/null)"
  cmp -s "$root/tests/package-lock.json" "$root/tests/node_modules/.installed" && return
  (cd "$root/tests" && npm ci --no-audit --no-fund && cp package-lock.json node_modules/.installed)
}

# Installs Clang 22, and points the sanitizer presets at GCC's standard library, which need not be the system's.
install_clang() {
  install_packages clang-22 libclang-rt-22-dev llvm-22
  HOLDPOINT_GCC_DIR=$(dirname "$("${CXX:-c++}" -print-libgcc-file-name)")
  HOLDPOINT_GCC_LIB_DIR=$(dirname "$("${CXX:-c++}" -print-file-name=libstdc++.so)")
  export HOLDPOINT_GCC_DIR HOLDPOINT_GCC_LIB_DIR
}

# configure_preset PRESET: see CMakePresets.json.
configure_preset() {
  # Only .ci/run stops at a warning: a newer compiler's must not break a user's build.
  cmake -S "$root" --preset "$@" --log-level=WARNING \
    -DCMAKE_COMPILE_WARNING_AS_ERROR="${HOLDPOINT_WARNINGS_AS_ERRORS:-OFF}"
}

# build_preset PRESET [TARGET]...
build_preset() {
  configure_preset "$1"
  (cd "$root" && cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"})
}

install_test_packages() {
  install_build_packages
  install_packages libgtest-dev libgmock-dev postgresql sqlite3 chromium fonts-dejavu-core openssl \
    libfaketime pgbouncer python3-httpx python3-requests util-linux git gh
  unpack_program promtool prometheus
  install_npm_packages
}

# run_e2e_tests BUILD_DIRECTORY FILE...
run_e2e_tests() {
  # Most of a test's time is waiting, so there is room for more files than cores.
  (cd "$root/tests" && HOLDPOINT_BIN=$1/holdpoint node --test --test-concurrency=3 \
    --test-reporter=spec --test-timeout=300000 "${@:2}")
}
