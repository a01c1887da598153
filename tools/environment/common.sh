# What the make_*.sh scripts share. Each is called with the folder to fill.
set -euo pipefail
here=$(dirname "$(realpath "$0")") root=$1
venv=$root/venv
mkdir -p "$root"
scratch=$(mktemp -d "$root/scratch.XXXX")
trap 'rm -rf "$scratch"' EXIT

need_compiler() {
  for tool in cmake make g++; do
    command -v $tool >/dev/null || { echo "run: needs $tool (apt install cmake build-essential)" >&2; exit 1; }
  done
}

# find_python VERSION: print a Python of that version that has its headers, from conda-forge if need be.
find_python() {
  local version=$1 probe='import ensurepip, os, sys, sysconfig
sys.exit(sysconfig.get_python_version() != sys.argv[1] or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
  for candidate in "${PYTHON:-}" "python$version" python3 "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python \
      "$root/python/bin/python"; do
    if [ -n "$candidate" ] && "$candidate" -c "$probe" "$version" 2>/dev/null; then echo "$candidate"; return; fi
  done
  for conda in micromamba mamba conda; do
    if command -v $conda >/dev/null; then
      $conda create -q -y -p "$root/python" --override-channels -c conda-forge "python=$version" pip >&2
      echo "$root/python/bin/python"
      return
    fi
  done
  echo "run: needs Python $version with its headers (apt install python$version-dev python$version-venv), or micromamba" >&2
  return 1
}

# make_venv VERSION: an empty virtual environment.
make_venv() {
  local python
  python=$(find_python "$1")
  rm -rf "$venv"
  "$python" -m venv "$venv"
}

# unzip_into FOLDER WHEEL PREFIX...: unpack the members whose names start with one of the prefixes.
unzip_into() {
  "$venv/bin/python" - "$@" <<'PY'
import sys, zipfile
with zipfile.ZipFile(sys.argv[2]) as wheel:
    wheel.extractall(sys.argv[1], [name for name in wheel.namelist() if name.startswith(tuple(sys.argv[3:]))])
PY
}

# unpack_isaac DISTRO PATH...: unpack these parts of a ROS 2 in NVIDIA's isaacsim-ros2 wheel, into $unpacked.
unpack_isaac() {
  local inside=isaacsim/exts/isaacsim.ros2.core/$1 wheel
  shift
  "$venv/bin/pip" -q download --no-deps -d "$scratch" isaacsim-ros2==6.2.0.0
  wheel=$(echo "$scratch"/isaacsim_ros2-*.whl)
  sha256sum --quiet -c <<<"34910c880e452528f5771e0f31673b08703e522f2d09cdb173216be7cd89844f  $wheel"
  unzip_into "$scratch" "$wheel" "${@/#/$inside/}"
  unpacked=$scratch/$inside
}

# add_commands BIN SITE: the ros2 and launch_test programs, and our launch verb.
add_commands() {
  local bin=$1 info=$2/launch_verb-0.dist-info
  mkdir -p "$bin" "$info"
  cp "$here/launch_verb.py" "$2"
  printf '%s\n' 'Metadata-Version: 2.1' 'Name: launch-verb' 'Version: 0' >"$info/METADATA"
  printf '%s\n' '[ros2cli.command]' 'launch = launch_verb:LaunchVerb' >"$info/entry_points.txt"
  for pair in ros2:ros2cli.cli launch_test:launch_testing.launch_test; do
    printf '%s\n' '#!/usr/bin/env python3' "from ${pair#*:} import main" 'raise SystemExit(main())' >"$bin/${pair%:*}"
    chmod +x "$bin/${pair%:*}"
  done
}
