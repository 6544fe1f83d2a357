#!/usr/bin/env bash
# What `make fuzz` runs: run.sh SECONDS [GROUP|TARGET...], in a tree that is built for libFuzzer.
# Each gets that much processor time. The corpus stays in corpus/, and a run goes on from it.
set -euo pipefail
seconds=$1
shift
fuzzer=tests/fuzz/libfuzzer

# The files whose coverage is reported, in lib/.
declare -A files=(
    [wire]='(net|proto|sched|coordinator|server|client|worker|rpc)/.*|data/catalog|runtime/server/.*'
    [text]='model/.*|base/(settings|option|text|address)|job/.*options|tune/.*space|launch/.*(host|resolver).*'
    [files]='(container|checkpoint|schema)/.*|data/.*(chunk|shard|spool).*'
    [importers]='import/.*'
    [weights]='convert/(onnx/import.*|protobuf_read|safetensors|sorted_keys|weight_mapping|weights_import)|import/npz.*'
)
files[text]+='|monitor/(history|time_series|.*report|html_.*|prometheus_format)'

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TMPDIR=$scratch LLVM_PROFILE_FILE=$scratch/unused-%m UBSAN_OPTIONS=print_stacktrace=1
export ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=8

# The words of the seeds, as a dictionary.
list_words() {
    cat "corpus/$1"/seed-* | LC_ALL=C grep -aoE '[A-Za-z_][A-Za-z0-9_-]{2,30}' | sort -u | sed 's/.*/"&"/' || true
    printf '%s\n' '"\x0a@@\x0a"'
}

figure() {
    sed -n "s/^stat::$1: *//p" "$2"
}

# Only the wall clock of a stopped machine reaches libFuzzer's own timeout.
fuzz_target() {
    local name=$1 log=logs/$1 status=0
    local -x PS_FUZZ_TARGET=$name
    local limits=(-timeout=1200 -report_slow_units=1200 -malloc_limit_mb=128 -rss_limit_mb=1536
        -artifact_prefix="findings/$name-")
    mkdir -p "corpus/$name" findings logs
    PS_FUZZ_CORPUS=corpus/$name "$fuzzer" >"$log" 2>&1 &&
        list_words "$name" >"$scratch/words" &&
        PS_FUZZ_SECONDS=$2 "$fuzzer" "${limits[@]}" -dict="$scratch/words" -max_len=8192 \
            -entropic_scale_per_exec_time=1 -reload=0 -print_final_stats=1 "corpus/$name" >"$log" 2>&1 &&
        LLVM_PROFILE_FILE=$scratch/$group-%m.profraw "$fuzzer" "${limits[@]}" -runs=0 \
            "corpus/$name" >>"$log" 2>&1 || status=$?
    if ((status != 0)); then
        grep -av '^#[0-9]*\s\(NEW\|REDUCE\|pulse\)\|NEW_FUNC\|^Base64\|^0x' "$log" | cut -c-200 | tail -n 60 >&2
        printf '%-10s %-12s FINDING, see %s\n' "$group" "$name" "$PWD/$log"
        return 1
    fi
    printf '%-10s %-12s %7.1f s %10d runs\n' "$group" "$name" \
        "$(figure processor_seconds "$log")" "$(figure number_of_executed_units "$log")" |
        tee -a "$scratch/$group.figures"
}

report_group() {
    awk '{ seconds += $3; runs += $5 } END { printf "%-10s %-12s %7.1f s %10d runs\n", $1, "all", seconds, runs }' \
        "$scratch/$group.figures"
    "$LLVM_PROFDATA" merge -o "$group.profdata" "$scratch/$group"-*.profraw
    "$LLVM_COV" report -instr-profile="$group.profdata" lib/.libs/libps.so -object lib/.libs/import.so \
        2>logs/coverage | awk -v group="$group" -v wanted="lib/(${files[$group]})[.]c$" '
        $1 ~ wanted {
            sub(".*lib/", "", $1)
            printf "%-40s %5d of %5d %8s\n", $1, $8 - $9, $8, $10 >(group ".coverage")
            reached += $8 - $9
            all += $8
        }
        END { printf "%-10s %d of %d lines, %.1f%%; by file in fuzz/%s.coverage\n",
            group, reached, all, 100 * reached / all, group }'
}

(($# > 0)) || set -- wire text files importers weights
has_findings=0
for wanted; do
    mapfile -t targets < <("$fuzzer" | awk -v wanted="$wanted" '$1 == wanted || $2 == wanted')
    if ((${#targets[@]} == 0)); then
        echo "there is no group or target named $wanted; the groups are ${!files[*]}" >&2
        exit 2
    fi
    is_clean=1
    for target in "${targets[@]}"; do
        read -r group name share <<<"$target"
        [[ $name != "$wanted" ]] || share=100
        fuzz_target "$name" "$((seconds * share * 10))e-3" || is_clean=0 has_findings=1
    done
    [[ $group != "$wanted" ]] || ((!is_clean)) || report_group
done
exit "$has_findings"
