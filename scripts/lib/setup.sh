# shellcheck shell=bash
# The set-up that the scripts share. Each step does nothing if its work is already done, and holds
# a lock, so several scripts may run at once.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
build_dir=$root/build/release
cache_dir=${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/tokenmill
venv=$cache_dir/venv

# shellcheck source=scripts/lib/packages.sh
source "$root/scripts/lib/packages.sh"
# shellcheck source=scripts/lib/outside_tools.sh
source "$root/scripts/lib/outside_tools.sh"

say() { printf 'tokenmill: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# with_lock FILE COMMAND...
with_lock() {
  mkdir -p "$(dirname "$1")"
  (
    flock --nonblock 9 || { say "waiting for another set-up to finish" && flock 9; }
    "${@:2}"
  ) 9>"$1"
}

comma_list() {
  local list
  printf -v list '%s, ' "$@"
  echo "${list%, }"
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

package_names() { printf '%s\n' "$@" | tr '|' '\n' | sed 's/(.*//; s/ //g'; }

# Prints those of its arguments, such as 'a | b (>= 2)', that no installed package satisfies.
missing_packages() {
  local -A installed
  local names state name version requirement alternative
  mapfile -t names < <(package_names "$@")
  while read -r state name version; do
    if [[ $state == installed ]]; then installed[$name]=$version; fi
  done < <(dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Version}\n' \
    "${names[@]}" 2>/dev/null)

  for requirement; do
    while read -r -d '|' alternative; do
      read -r name _ version <<<"${alternative%)}"
      if [[ -n ${installed[$name]:-} ]] &&
        { [[ -z $version ]] || dpkg --compare-versions "${installed[$name]}" ge "$version"; }; then
        continue 2
      fi
    done <<<"$requirement |"
    echo "$requirement"
  done
}

# Prints the name of each installed package that its arguments mention.
installed_packages() {
  local name
  for name in $(package_names "$@"); do
    [[ -n $(missing_packages "$name") ]] || echo "$name"
  done
}

install_missing_packages() {
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600)
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "as root, run: apt-get update && apt-get satisfy '$(comma_list "${missing[@]}")'"
    apt=(sudo "${apt[@]}")
  fi
  say "installing with apt: $(comma_list "${missing[@]}")"
  "${apt[@]}" update || say "apt-get update failed: trying the package lists at hand"
  "${apt[@]}" satisfy --yes --no-install-recommends "${missing[@]}" ||
    die "apt could not install these: $(comma_list "${missing[@]}")"
}

ensure_packages() {
  if ! has_apt; then
    [[ -f $build_dir/build.ninja ]] ||
      say "this is not Debian or Ubuntu, so install your system's form of: $(comma_list "$@")"
  elif [[ -n $(missing_packages "$@") ]]; then
    with_lock "$cache_dir/packages.lock" install_missing_packages "$@"
  fi
}

# Puts the first cargo of version $1 or later at the front of PATH.
find_cargo() {
  local cargo version
  for cargo in "$(command -v cargo)" "${CARGO_HOME:-${HOME:-}/.cargo}/bin/cargo" /usr/bin/cargo \
    /usr/lib/rust-*/bin/cargo; do
    read -r _ version _ < <("$cargo" --version 2>/dev/null) || continue
    if printf '%s\n' "$1" "$version" | sort --version-sort --check=quiet; then
      [[ $cargo == "$(command -v cargo)" ]] || PATH=$(dirname "$cargo"):$PATH
      return 0
    fi
  done
  return 1
}

ensure_cargo() {
  local least
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/bridge/Cargo.toml")
  find_cargo "$least" && return
  # Debian 12 and Ubuntu keep their newer Rust under other names.
  if has_apt; then ensure_packages "cargo (>= $least) | cargo-web (>= $least) | cargo-$least"; fi
  find_cargo "$least" || die "Rust $least or later is needed: install it, for example with rustup"
}

# They must come from the same source as cargo.
ensure_clippy_and_rustfmt() {
  cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null && return
  local package
  package=$(dpkg-query --search "$(realpath "$(command -v cargo)")" 2>/dev/null) || package=
  case ${package%%:*} in
    cargo) ensure_packages rust-clippy rustfmt ;;
    cargo-*)
      local flavour=${package%%:*}
      ensure_packages "rust-${flavour#cargo-}-clippy" "rustfmt-${flavour#cargo-}"
      ;;
    *)
      say "installing with rustup: clippy, rustfmt"
      rustup component add clippy rustfmt
      ;;
  esac
}

# update_venv FOLDER REQUIREMENTS
update_venv() {
  local python=/usr/bin/python3 venv=$1 requirements=$root/$2
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    [[ -x $python ]] || python=python3
    "$python" -m venv --clear "$venv"
  fi
  cmp -s "$requirements" "$venv/requirements.txt" && return
  say "installing the Python packages of $2 in $venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$venv/requirements.txt"
}

ensure_lm_eval() {
  local requirements=$root/tests/python/evaluation/requirements.txt
  cmp -s "$requirements" "$venv/lm-eval.txt" && return
  say "installing lm_eval in $venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    -r "$requirements"
  cp "$requirements" "$venv/lm-eval.txt"
}

# One job for each CPU, but no more than memory allows at 1.5 GB each.
job_count() {
  local cpus fitting
  cpus=$(env -u OMP_NUM_THREADS nproc)
  fitting=$(($(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo) / 1500000))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((fitting < 1 ? 1 : fitting < cpus ? fitting : cpus))}"
}

is_cached() { grep -qsxF "$1" "$build_dir/CMakeCache.txt"; }

# configure [CMAKE_ARGUMENT...]
configure() {
  # CMake refuses a build folder that was moved or copied.
  is_cached "CMAKE_HOME_DIRECTORY:INTERNAL=$root" || rm -f "$build_dir/CMakeCache.txt"
  cmake -S "$root" --preset release --log-level=WARNING \
    "-DCARGO_PROGRAM:FILEPATH=$(command -v cargo)" "$@" >/dev/null
}

# build [TARGET]
build() {
  cmake --build "$build_dir" --parallel "$(job_count)" --target "${1:-all}" |
    sed --unbuffered '/^ninja: no work to do/d; /Re-checking globbed directories/d'
}

# The code is free of warnings with GCC 12. Another compiler's must not stop a user.
warning_flags() { [[ $("${CXX:-c++}" -dumpversion) != 12 ]] || echo -Werror; }

build_program() {
  if ! { [[ -f $build_dir/build.ninja ]] && is_cached "CMAKE_HOME_DIRECTORY:INTERNAL=$root" &&
    is_cached "CARGO_PROGRAM:FILEPATH=$(command -v cargo)"; }; then
    say "building in $build_dir; the first time takes a few minutes"
    configure -DTOKENMILL_BUILD_TESTS=OFF "-DCMAKE_CXX_FLAGS=$(warning_flags)"
  fi
  build tokenmill
}

set_up_for_serving() {
  ensure_packages "${serving_packages[@]}"
  ensure_cargo
  with_lock "$root/build/.lock" build_program
}

set_up_for_checks() {
  ensure_packages "${serving_packages[@]}" "${packaging_packages[@]}" "${checking_packages[@]}"
  ensure_cargo
  ensure_clippy_and_rustfmt
  with_lock "$cache_dir/venv.lock" update_venv "$venv" tests/requirements.txt
  with_lock "$cache_dir/venv.lock" ensure_kserve
  with_lock "$cache_dir/venv.lock" ensure_lm_eval
  with_lock "$cache_dir/venv.lock" ensure_prometheus
  with_lock "$root/build/.lock" configure -DTOKENMILL_BUILD_TESTS=ON -DTOKENMILL_BUILD_PYTHON=ON \
    "-DPython_EXECUTABLE=$venv/bin/python"
}

# Runs the function check_NAME for each NAME, goes on after a failure, and lists those that failed.
run_checks() {
  local name started failed=()
  for name; do
    declare -F "check_$name" >/dev/null || die "there is no check named '$name'"
    say "checking: $name"
    started=$SECONDS
    "check_$name" || failed+=("$name")
    say "$name took $((SECONDS - started)) s"
  done
  ((${#failed[@]} == 0)) || die "failed: $(comma_list "${failed[@]}")"
  say "passed: $(comma_list "$@")"
}
