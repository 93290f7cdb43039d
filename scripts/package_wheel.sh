#!/usr/bin/env bash
# package_wheel.sh SDIST FOLDER: builds a manylinux wheel from the sdist, and puts it in the folder.
#
# The compiler is conda-forge's current g++, with warnings as errors, over a sysroot of glibc 2.28.
# WHEEL_PYTHON chooses the version of Python; the default is python3's. WHEEL_TORCH and WHEEL_JAX
# list the releases that get a ready backend; the default is all that are supported.
source "$(dirname "$0")/common.sh"
source scripts/python.sh

sdist=$1 destination=$2
python=${WHEEL_PYTHON:-$(python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')}
toolchain=$cache/manylinux-$python
compilers=$toolchain/bin/$(uname -m)-conda-linux-gnu
platform=manylinux_2_28_$(uname -m)
old_compiler=$cache/g++-11
old_runtime=$cache/libstdc++-8
work=$PWD/build/wheel

subdir=linux-64
[[ $(uname -m) == x86_64 ]] || subdir=linux-$(uname -m)

install_toolchain() {
  # libfabric comes from the user's system, so its headers are of the common version. The wheel
  # carries OpenSSL, since the systems that manylinux covers have no version in common.
  local wanted=("python=$python" python-build pip auditwheel patchelf wheel "gxx_$subdir"
    "sysroot_$subdir=2.28" asio libhwy fmt cli11 nlohmann_json libhwloc rdma-core
    openssl=3 libfabric=1)
  [[ $(cat "$toolchain/installed" 2>/dev/null) != "${wanted[*]}" ]] || return 0

  command -v micromamba >/dev/null || die "the wheel needs micromamba, for conda-forge's compiler"
  say "Installing the wheel's toolchain into $toolchain"
  rm -rf "$toolchain"
  micromamba create -q -y -p "$toolchain" -c conda-forge >&2
  # hwloc needs libxml2, whose usual build would bring 36 MB of ICU into the wheel.
  echo "icu <0" >"$toolchain/conda-meta/pinned"
  micromamba install -q -y -p "$toolchain" -c conda-forge "${wanted[@]}" >&2
  echo "${wanted[*]}" >"$toolchain/installed"
}

# The compiler's libstdc++ is newer than manylinux allows, so each binary holds a private copy.
build() {
  mkdir -p "$work/source"
  tar -xf "$sdist" -C "$work/source" --strip-components=1
  CC=$compilers-gcc CXX=$compilers-g++ LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL" \
    CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_PREFIX_PATH=$toolchain \
    "$toolchain/bin/python" -m build --wheel --outdir "$work/built" "$work/source" \
    -Cbuild-dir="$work/objects" -Cbuild.tool-args=-k0 -Ccmake.define.CONVOKE_WERROR=ON >&2
}

with_toolchain() { PATH=$toolchain/bin:$PATH "$@" >&2; }

# add_backend FOLDER PACKAGE RELEASE: compiles it into the unpacked wheel, against the headers and
# libraries of that release's own wheel.
#
# A backend passes C++ objects to its framework, so it must share the system's libstdc++. It is linked
# to the oldest that manylinux allows, and only what that lacks comes from the compiler's archive.
# With g++ 11, none of that has any state.
add_backend() {
  local framework=$work/$2-$3 warnings="-Wall -Wextra -Wno-missing-field-initializers -Werror"
  "$toolchain/bin/python" -m pip download --quiet --no-deps --only-binary :all: \
    --python-version 3.12 --dest "$framework" "$2===$3"
  unzip -q "$framework"/*.whl -d "$framework" "$2/__init__.py" "$2/version.py" "$2/include/*"
  if [[ $2 == torch ]]; then
    unzip -q "$framework"/*.whl -d "$framework" torch/lib/lib{torch_cpu,c10}.so
  fi
  PYTHONPATH=$1:$framework \
    CXX="$old_compiler/bin/${compilers##*/}-g++ $warnings -Wl,--exclude-libs,ALL" \
    LDLIBS="scripts/wheel_exception_ptr.cpp $old_runtime/lib/libstdc++.so.6 -static-libstdc++" \
    "$toolchain/bin/python" -B -S -m convoke.build
  rm -r "$framework"
}

add_backends() {
  if [[ ! -e $old_runtime/lib/libstdc++.so.6 ]]; then
    micromamba create -q -y -p "$old_compiler" -c conda-forge "gxx_impl_$subdir=11" \
      "sysroot_$subdir=2.28" >&2
    micromamba create -q -y --no-deps -p "$old_runtime" -c conda-forge libstdcxx-ng=8 >&2
  fi
  export work toolchain compilers old_compiler old_runtime
  export -f add_backend
  # shellcheck disable=SC2086 # each is a list of words
  {
    printf 'torch %s\n' ${WHEEL_TORCH:-${torch_releases[*]}}
    printf 'jaxlib %s\n' ${WHEEL_JAX:-${jax_releases[*]}}
  } | xargs -L 1 -P "$CMAKE_BUILD_PARALLEL_LEVEL" bash -euc 'add_backend "$@"' add_backend "$1" >&2
}

# add_licences FOLDER: those of the packages that an unpacked wheel carries code of.
add_licences() {
  local package record unpacked notices=("$1"/*.dist-info)
  for package in libhwloc libxml2-16 libiconv openssl asio libhwy fmt cli11 nlohmann_json; do
    record=("$toolchain/conda-meta/$package"-[0-9]*.json)
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "${record[0]}")
    mkdir -p "${notices[0]}/licenses"
    cp -r "$unpacked/info/licenses" "${notices[0]}/licenses/$package"
  done
}

install_toolchain
rm -rf "$work"
build
with_toolchain auditwheel repair --plat "$platform" --only-plat -w "$work/repaired" "$work"/built/*
with_toolchain auditwheel show "$work"/repaired/*
with_toolchain wheel unpack --dest "$work/unpacked" "$work"/repaired/*
add_licences "$work"/unpacked/*
add_backends "$work"/unpacked/*
mkdir "$work/final"
with_toolchain wheel pack --dest-dir "$work/final" "$work"/unpacked/*
mv "$work"/final/* "$destination"
