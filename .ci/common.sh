# What .ci/platforms and .ci/windows share. They run on x86-64 Debian 12, and need micromamba.
#
# GRAMFIT_CI_DIR   keeps the interpreters, tools and compiler cache between runs
# GRAMFIT_CI_SETS  the instruction sets to build on x86-64, with semicolons (default: avx2)
# GRAMFIT_CI_OPT   the optimisation level (default: -O3, as in a release)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
work=${GRAMFIT_CI_DIR:-$root/build/platforms}
sets=${GRAMFIT_CI_SETS:-avx2}
mkdir -p "$work"
unset PYTHONPATH
if [[ -d ../shared/nist ]]; then export GRAMFIT_NIST_DIR=$root/../shared/nist; fi
export PIP_QUIET=2 PIP_ROOT_USER_ACTION=ignore CCACHE_DIR=$work/ccache CCACHE_NOHASHDIR=1

# debian PACKAGE...: installs those that are missing.
debian() {
  dpkg -s "$@" &>/dev/null && return
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# conda NAME ARGUMENT...: makes $work/NAME from conda-forge's packages, unless it is there.
conda() {
  local prefix=$work/$1
  shift
  [[ -s $prefix/conda-meta/history ]] ||
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$@" >/dev/null
}

# Puts Python 3.11 first on the path, with what building needs. Zig brings Clang and libc++ for
# Windows and macOS.
build_tools() {
  debian ccache
  conda tools python=3.11 pip
  PATH=$work/tools/bin:$PATH
  pip install scikit-build-core pybind11 'cmeel-eigen<4' cmake ninja ziglang==0.15.2
}

# zig_for TARGET: prints the path of a C++ compiler for it. Zig cannot link a macOS bundle, and
# makes a shared library in its place.
zig_for() {
  printf '#!/bin/bash\nexec "%s" -m ziglang c++ -target %s "${@/#-bundle/-shared}"\n' \
    "$work/tools/bin/python" "$1" >"$work/$1-c++"
  chmod +x "$work/$1-c++"
  echo "$work/$1-c++"
}

# wheel NAME PYTHON SETS [PIP OPTION...]: builds the one wheel in $work/wheels/NAME.
wheel() {
  local name=$1 python=$2 sets=$3
  shift 3
  rm -rf "${work:?}/wheels/$name" "$work/build"
  "$python" -m pip wheel . --no-deps --no-build-isolation -w "$work/wheels/$name" \
    -Cbuild-dir="$work/build" -Cinstall.strip=false -Ccmake.define.GRAMFIT_SETS="$sets" \
    -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -Ccmake.define.CMAKE_CXX_FLAGS_RELEASE="${GRAMFIT_CI_OPT:--O3} -DNDEBUG" "$@"
}

# cross_wheel NAME SETS SYSTEM TAG SUFFIX HEADERS [PIP OPTION...]: the same for another system's
# Python 3.11, with the compiler in $CXX.
cross_wheel() {
  _PYTHON_HOST_PLATFORM=$4 SETUPTOOLS_EXT_SUFFIX=$5 wheel "$1" python "$2" \
    -Ccmake.define.CMAKE_SYSTEM_NAME="$3" -Ccmake.define.Python_INCLUDE_DIR="$6" \
    -Ccmake.define.PYTHON_MODULE_EXTENSION="$5" -Ccmake.define.PYTHON_MODULE_DEBUG_POSTFIX= \
    -Ccmake.define.CMAKE_LINK_DEPENDS_USE_LINKER=OFF -Ccmake.define.GRAMFIT_FLAGS=-Werror "${@:7}"
}

# install_for PLATFORM FOLDER REQUIREMENT...: installs wheels for another system's Python 3.11.
install_for() {
  pip install --only-binary=:all: --no-compile --upgrade --platform "$1" --target "$2" "${@:3}"
}
