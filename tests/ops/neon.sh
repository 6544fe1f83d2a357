#!/usr/bin/env bash
# Cross-compiles the op tests for 64-bit Arm, and runs them under qemu-user. It needs Debian's
# gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and unpacks the Arm libraries in
# $PS_BUILD/neon. The arguments are the compiler's flags.
set -euo pipefail
mkdir -p "$PS_BUILD/neon"
cd "$PS_BUILD/neon"

if [[ ! -d root ]]; then
    mkdir -p lists/partial cache
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$PWD/cache"
        -o "Dir::State::lists=$PWD/lists" -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download libopenblas0-serial libopenblas-serial-dev libgfortran5 libcmocka0 libcmocka-dev
    for package in *.deb; do
        dpkg-deb -x "$package" unpacked
    done
    mv unpacked root
fi

libraries=$PWD/root/usr/lib/aarch64-linux-gnu
# The linker drops what the tests do not call, and with it the need for its libraries.
aarch64-linux-gnu-gcc -o conformance "$@" -ffunction-sections -fdata-sections -Wl,--gc-sections \
    -I"$PS_SOURCE/lib" -isystem root/usr/include \
    -isystem root/usr/include/aarch64-linux-gnu/openblas-serial \
    "$PS_SOURCE"/lib/{base,tensor,schema,metrics,graph,model,backend,backend/{ref,cpu,cpu/kernels}}/*.c \
    "$PS_SOURCE"/lib/image/{resize,transform}.c \
    -DXXH_INLINE_ALL= "$PS_SOURCE"/lib/data/{column,distinct_keys,feature_*,key_*}.c \
    "$PS_SOURCE"/lib/os/{cgroup,clock,dirfd_path,file,install_paths,huge_pages,thread*}.c \
    "$PS_SOURCE"/tests/ops/*.c \
    -L"$libraries" -L"$libraries/openblas-serial" -lopenblas -lcmocka -lm \
    -Wl,-rpath,"$libraries:$libraries/openblas-serial",--disable-new-dtags
qemu-aarch64 -L /usr/aarch64-linux-gnu ./conformance 2>errors | grep '^\(not \)\?ok' | tee results
if grep -q '^not ok' results || ! grep -q '^ok .* neon_agrees_with_the_reference$' results; then
    cat errors >&2
    exit 1
fi
