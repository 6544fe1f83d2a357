#!/usr/bin/env bash
# Checks or times the CUDA back end on a real GPU, in a build or in the folder of `make pack-gpu`.
#
#     gpu.sh check | bench [NAME...] | all [NAME...]
#
# The status is 0 if all passed, 1 if something failed, and 77 if there is no GPU. PYTHON names an
# interpreter that has PyTorch. With PS_REHEARSAL=1 it runs on the stand-in too, and still skips.
set -uo pipefail
SKIPPED=77

if [[ -z ${PS_BUILD:-} ]]; then
    PS_BUILD=$(cd "$(dirname "$(readlink -f "$0")")/../.." && pwd)
    export PS_BUILD PS_SOURCE=$PS_BUILD
fi
export PS_GPU_DATA=$PS_BUILD/tests/cuda/data PS_OWN_LIBRARY_PATH=${LD_LIBRARY_PATH:-}
programs=$PS_BUILD/tests/cuda
python=${PYTHON:-python3}

lacks_libraries() {
    [[ $(ldd "$PS_BUILD"/lib/.libs/{cuda,nccl}.so 2>/dev/null) == *'not found'* ]]
}

# NVIDIA's come from the system, or else the toolkit, or else the wheels that PyTorch depends on.
find_libraries() {
    local folder
    export LD_LIBRARY_PATH=$PS_BUILD/lib/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    if lacks_libraries; then
        LD_LIBRARY_PATH+=:${CUDA_HOME:-/usr/local/cuda}/lib64
    fi
    if lacks_libraries; then
        while read -r folder; do
            LD_LIBRARY_PATH+=:$folder
        done < <("$python" -c 'import glob, sys
for path in filter(None, sys.path):
    for folder in glob.glob(glob.escape(path) + "/nvidia/*/lib"):
        print(folder)' 2>/dev/null)
    fi
}

skip_all() {
    echo "SKIP: $*; nothing was run on a GPU"
    exit $SKIPPED
}

find_gpu() {
    if ! gpu=$("$programs/describe" 2>&1); then
        # A card that cannot be used is a finding.
        [[ -e /dev/nvidiactl || -e /dev/dxg ]] || skip_all "$gpu"
        echo "FAIL: $gpu"
        exit 1
    fi
    [[ $gpu != *stand-in* || -n ${PS_REHEARSAL:-} ]] || skip_all "the stand-in is no GPU"
    echo "$gpu"
}

passed=0 failed=0 skipped=0

titles=() pids=()

# start COMMAND...: the checks wait mostly for the reference, so they run side by side.
start() {
    titles+=("${*//$PS_BUILD\//}")
    "$@" >"$logs/${#pids[@]}" 2>&1 &
    pids+=($!)
}

# finish NUMBER: shows and counts its results. A wrong count or status is one more failure.
finish() {
    local log=$logs/$1 status=0 all bad left
    wait "${pids[$1]}" || status=$?
    echo "== ${titles[$1]} (done by $SECONDS s)"
    grep -v '^\[ *\(=*\|RUN\|OK\|PASSED\) *\]' "$log"
    all=$(grep -c '^\(not \)\?ok ' "$log")
    bad=$(grep -c '^not ok ' "$log")
    left=$(grep -c '^ok .* # SKIP' "$log")
    passed=$((passed + all - bad - left)) failed=$((failed + bad)) skipped=$((skipped + left))
    if ((status != 0 || all == 0)) || ! grep -qx "1\.\.$all" "$log"; then
        echo "not ok - it gave $all results and status $status"
        failed=$((failed + 1))
    fi
}

sanitize() {
    local sanitizer prefix
    if ! sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer); then
        echo "ok - compute-sanitizer # SKIP it is neither on the PATH nor in the toolkit"
        skipped=$((skipped + 1))
        return
    fi
    local -x PS_RANDOM_CASES=0
    local ours=(--kernel-name kns=ps_kernel_)
    sanitizer=("$sanitizer" --error-exitcode 1 --tool)
    # The libraries' kernels may overrun our buffers, but their races are not ours.
    start "${sanitizer[@]}" synccheck "${ours[@]}" "$programs/ops"
    for prefix in fp32 tf32 bf16 our_own; do
        start env PS_ONLY=$prefix "${sanitizer[@]}" memcheck --report-api-errors no "$programs/ops"
    done
    # racecheck itself fails in cuDNN's tensor-core kernels for Hopper, which these tests do not use.
    for prefix in fp32 our_own; do
        start env PS_ONLY=$prefix PS_SANITIZED=racecheck "${sanitizer[@]}" racecheck "${ours[@]}" "$programs/ops"
    done
}

check() {
    local logs prefix number
    logs=$(mktemp -d)
    PS_RANDOM_CASES=${PS_RANDOM_CASES:-210} start "$programs/ops"
    for prefix in every_ models_train_on_ models_train_in_ models_score_; do
        PS_FULL_WIDTH=${PS_FULL_WIDTH-1} start env PS_ONLY=$prefix "$programs/zoo"
    done
    start bash "$PS_SOURCE/tests/cuda/gpu.test"
    sanitize
    for number in "${!pids[@]}"; do
        finish "$number"
    done
    rm -r "$logs"
    echo "$passed passed, $failed failed, $skipped skipped"
    ((failed == 0))
}

bench() {
    PS_BENCH_ROUNDS=${PS_BENCH_ROUNDS:-3} PATH=$PS_BUILD/bin:$PATH "$python" -B "$PS_SOURCE/tests/bench/gpu.py" "$@"
}

all() {
    local status=0
    check || status=1
    bench "$@" || status=$((status ? status : $?))
    return $status
}

if [[ ! ${1:-} =~ ^(all|check|bench)$ ]]; then
    echo "usage: $0 check | bench [NAME...] | all [NAME...]" >&2
    exit 2
fi
find_libraries
find_gpu
export PS_GPU=$gpu
[[ -e $PS_GPU_DATA/train.shard || -z ${PS_TEST_DATA:-} ]] ||
    bash "$PS_SOURCE/tests/cuda/gpu-data.sh" "$PS_GPU_DATA" 10000 || exit 1
"$@"
status=$?
((status != SKIPPED)) || exit $SKIPPED
if ((status != 0)); then
    echo "FAIL on $gpu"
    exit 1
fi
[[ $gpu != *stand-in* ]] || skip_all "this was a rehearsal on the stand-in"
[[ $1 == bench ]] || echo "PASS on $gpu, in $SECONDS s"
