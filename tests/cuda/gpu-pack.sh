#!/usr/bin/env bash
# gpu-pack.sh FOLDER: copies what gpu.sh needs to a folder that runs anywhere. It is laid out like a
# build, which is how the library finds its modules and models.
set -euo pipefail
pack=$1
LIMIT_MIB=60
libraries=$pack/lib/.libs

if [[ -z ${PS_TEST_DATA:-} ]]; then
    echo "pack-gpu needs PS_TEST_DATA, with cifar10/ and resnet56/ in it" >&2
    exit 1
fi
if [[ -n ${PS_SANITIZED:-} ]]; then
    echo "pack-gpu needs a build without sanitizers" >&2
    exit 1
fi

rm -rf "$pack"
mkdir -p "$libraries" "$pack"/{bin,share,tests/{bench,cli,cuda}}
cp "$PS_BUILD"/bin/.libs/ps-{ckpt,eval,run,serve,shard,work} "$pack/bin"
cp "$PS_BUILD"/lib/.libs/{cuda,import,jpeg}.so "$libraries"
for module in "$PS_BUILD"/lib/.libs/{ipsec_mb,nccl}.so; do
    [[ ! -e $module ]] || cp "$module" "$libraries"
done
cp "$PS_BUILD"/tests/cuda/{describe,ops,zoo} "$pack/tests/cuda"
binaries=("$pack"/bin/* "$libraries"/* "$pack"/tests/cuda/*)

# NVIDIA's libraries and what they need are the host's, and so is glibc.
copy_needs() {
    local name path
    for name in $(objdump -p "$1" | sed -n 's/^ *NEEDED *//p'); do
        [[ ! $name =~ ^(ld-|lib(c|m|dl|rt|pthread|cudart|cublas|cudnn|nccl)\.) && ! -e $libraries/$name ]] || continue
        path=$(LD_LIBRARY_PATH=$PS_BUILD/lib/.libs ldd "$1" | sed -n "s/^\t$name => \(.*\) (0x.*/\1/p")
        cp "$path" "$libraries/$name"
        copy_needs "$libraries/$name"
    done
}
for binary in "${binaries[@]}"; do
    copy_needs "$binary"
done
# ICU decodes Unicode without its 30 MiB of tables, and the pack reads no other encoding.
for tables in "$libraries"/libicudata.so.*; do
    echo "const char icudt${tables##*.}_dat[256];" | cc -x c -shared -fPIC -o "$tables" -
done
strip --strip-debug "${binaries[@]}" "$libraries"/libps.*
glibc=$(objdump -p "${binaries[@]}" "$libraries"/* | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)

cp -R "$PS_SOURCE/share/models" "$pack/share"
cp "$PS_SOURCE/LICENSE" "$pack"
cp "$PS_SOURCE"/tests/bench/{gpu,gpu_peer,harness}.py "$pack/tests/bench"
cp "$PS_SOURCE/tests/cli/lib.sh" "$pack/tests/cli"
cp "$PS_SOURCE/tests/cuda/gpu.test" "$pack/tests/cuda"
install "$PS_SOURCE/tests/cuda/gpu.sh" "$pack/tests/cuda"
ln -s tests/cuda/gpu.sh "$pack/run"
bash "$PS_SOURCE/tests/cuda/gpu-data.sh" "$pack/tests/cuda/data" 2000
chmod -R u+w "$pack"

cat >"$pack/README" <<TEXT
pskit $PS_VERSION: checks and benchmarks of the CUDA back end

    ./run check    the ops and models against the reference, scoring, training, compute-sanitizer
    ./run bench    ResNet56, ResNet-50 and DeepFM beside PyTorch; PYTHON names an interpreter that has it
    ./run all      both

Without a GPU they end with SKIP and status 77. They need no network and no compiler, but $(uname -m)
Linux with bash, glibc $glibc or later, NVIDIA's driver, and these from the toolkit (CUDA_HOME) or
from PyTorch's wheels:

$(objdump -p "$libraries"/*.so | sed -n 's/^ *NEEDED *\(lib\(cu\|nccl\)\)/    \1/p' | sort -u)

The images are from CIFAR-10, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton. The ResNet56
weights are Yerlan Idelbayev's. The libraries in lib/.libs are copies of the building machine's,
under their own licences.
TEXT

size_mib=$(du -sm --apparent-size "$pack" | cut -f1)
echo "$pack holds $size_mib MiB; copy it to a GPU host, and there start ./run all"
if ((size_mib >= LIMIT_MIB)); then
    echo "that is not under $LIMIT_MIB MiB" >&2
    exit 1
fi
