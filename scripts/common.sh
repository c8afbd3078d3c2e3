# What the scripts share. They source this file.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
deps=$(realpath -m "${PLIANT_DEPS_DIR:-build/deps}")
jobs=${PLIANT_JOBS:-$(nproc)}

# Lets clones in different folders share one ccache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export PIP_DISABLE_PIP_VERSION_CHECK=1

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

# Prints the comment at the top of the calling script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$root/scripts/${0##*/}"; }

# For an option that the calling script does not take.
help_or_refuse() {
  if [[ $1 == -h || $1 == --help ]]; then
    usage
    exit 0
  fi
  die "scripts/${0##*/} has no option '$1'; see scripts/${0##*/} --help"
}

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt-get. If a step fails, install its equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo here; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing Debian packages${as_root:+ with sudo}: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "Some package lists could not be updated; trying with those at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_python NAME [REQUIREMENTS]: sets $python to an interpreter in $deps/NAME that has those packages.
need_python() {
  local folder=$deps/$1 requirements=${2:-}
  python=$folder/bin/python
  if ! "$python" -m pip --version &>/dev/null; then
    need_packages python3 python3-venv
    say "Making a Python environment in $folder"
    python3 -m venv --clear "$folder"
  fi
  [[ -n $requirements ]] || return 0
  local installed=$folder/installed-${requirements##*/}
  if ! cmp -s "$requirements" "$installed"; then
    say "Installing the Python packages of $requirements"
    "$python" -m pip install --quiet --only-binary :all: -r "$requirements"
    cp "$requirements" "$installed"
  fi
}

# unpack_wheels NAME INNER WHEEL...: the wheels' folders that match INNER become $deps/NAME, whole or not at all.
unpack_wheels() {
  local destination=$deps/$1 inner=$2 wheel folder
  local scratch=$destination.partial
  shift 2
  need_python venv
  say "Fetching $* into $destination"
  rm -rf "$scratch"
  "$python" -m pip download --quiet --no-deps --only-binary :all: --dest "$scratch" "$@"
  for wheel in "$scratch"/*.whl; do "$python" -m zipfile --extract "$wheel" "$scratch/unpacked"; done
  for folder in "$scratch"/unpacked/$inner; do cp -rlf "$folder/." "$scratch/merged"; done
  mv "$scratch/merged" "$destination"
  rm -rf "$scratch"
}
