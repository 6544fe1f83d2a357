# shellcheck shell=bash
# What the command-line tests share. A test is a function named test_*. Each runs in an empty
# folder, stops at its first failing command, and gives one line of TAP.

# libtool's wrappers in bin/ take six times as long to start as the tools. `make check` links copies
# that need none, and those are used unless they are stale.
tool_folder() {
    local tool
    for tool in "$PS_BUILD"/bin/ps-*; do
        if [[ -x $tool && $tool -nt $PS_BUILD/tests/tools/${tool##*/} ]]; then
            echo "$PS_BUILD/bin"
            return
        fi
    done
    echo "$PS_BUILD/tests/tools"
}

PATH=$(tool_folder):$PS_BUILD/tests/cli:$PATH
unset PS_KEY_FILE PS_MODEL_PATH CREDENTIALS_DIRECTORY
# By default a sanitizer exits with 1, which would pass for an expected failure.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}exitcode=99 UBSAN_OPTIONS=exitcode=99
SKIPPED=77
# The caller's choice of kernels, which decides the bits. Roles that inherit no environment get it too.
# shellcheck disable=SC2034
mapfile -t kernel_settings < <(env | grep -E '^(OPENBLAS_(CORETYPE|L2_SIZE)|PS_CPU_(ISA|BF16))=.')

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*" >"$scratch/skip"
    exit $SKIPPED
}

# A figure for whoever runs the tests.
remark() {
    echo "# $*" >&3
}

same() {
    [[ $1 == "$2" ]] || fail "expected '$2', found '$1'"
}

differ() {
    [[ -n $1 && -n $2 && $1 != "$2" ]] || fail "expected two values that differ, found '$1' and '$2'"
}

# holds FILTER [FILE]: the jq filter is true of the last line.
holds() {
    local line
    line=$(tail -n 1 "${2:--}")
    [[ $(jq "$1" <<<"$line") == true ]] || fail "$1 is not true of: $line"
}

# events RUN FILTER: applies a jq filter to the list of the run's events.
events() {
    jq -cs "$2" "$1/events.jsonl"
}

# refuses STATUS WORDS COMMAND...: it ends with that status and one error, which has those words.
refuses() {
    local wanted=$1 words=$2 status=0
    shift 2
    "$@" >refused.out 2>refused.err || status=$?
    cat refused.err >&2
    same "status $status" "status $wanted"
    same "$(grep -c 'error: ' refused.err) errors" "1 errors"
    grep 'error: ' refused.err | grep -qF -- "$words" || fail "the error does not say: $words"
}

# Tests poll a great deal, so this and the conditions below start as few processes as they can.
pause() {
    if [[ -p ${scratch:-}/silence ]]; then
        read -rt "$1" _ <>"$scratch/silence" || true
    else
        sleep "$1"
    fi
}

# await COMMAND...: until it succeeds, for up to two minutes.
await() {
    local deadline=$((SECONDS + 120))
    until "$@" 2>/dev/null; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        pause 0.02
    done
}

# ends STATUS PID...: each of those children ends with that status.
ends() {
    local wanted=$1 pid status
    shift
    for pid; do
        await is_gone "$pid"
        status=0
        wait "$pid" || status=$?
        same "status $status" "status $wanted"
    done
}

is_gone() {
    local state=
    read -r state 2>/dev/null <"/proc/$1/stat" || true
    [[ ! -e /proc/$1 || ${state##*) } == Z* ]]
}

# read_version RUN: sets `last_version` to that of the last step, or to nothing.
read_version() {
    local text lines i
    last_version=
    text=$(exec tail -n 50 "$1/events.jsonl") || return
    mapfile -t lines <<<"$text"
    for ((i = ${#lines[@]} - 1; i >= 0; i--)); do
        if [[ ${lines[i]} == *'"event": "step", "version": '* ]]; then
            text=${lines[i]#*'"event": "step", "version": '}
            last_version=${text%%[!0-9]*}
            return 0
        fi
    done
}

version_of() {
    local last_version
    read_version "$1" && echo "$last_version"
}

# has_reached RUN VERSION
has_reached() {
    local last_version
    read_version "$1" && ((${last_version:-0} >= $2))
}

# has_events RUN COUNT PATTERN
has_events() {
    (($(grep -c "$3" "$1/events.jsonl") >= $2))
}

# long_enough COUNT: epochs for a job that must outlast what a test does to it. Under sanitizers
# half as many take longer.
long_enough() {
    if [[ -n ${PS_SANITIZED:-} ]]; then
        echo $(($1 / 2))
    else
        echo "$1"
    fi
}

# make_shard FILE COUNT [SIDE]: grey images of ten classes.
make_shard() {
    ps-shard import -q <(make-data images "$2" "${3:-12}") <(make-data labels "$2") -o "$1"
}

# A model with every kind of state and randomness.
make_model() {
    cat >small.model <<'MODEL'
default optimizer = adam
default lr = 0.01
output logits = input() | pad_crop(1) | flip | conv(8, 3) | batch_norm | relu | max_pool(2)
    | dense(32) | relu | dropout(0.1) | dense(data_classes(10))
loss cross_entropy(logits, label())
MODEL
}

# alter FILE OFFSET: flips the bits of one byte.
alter() {
    local byte
    byte=$(od -An -tu1 -j "$2" -N 1 "$1")
    # shellcheck disable=SC2059
    printf "\\$(printf %03o $((byte ^ 255)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

# serve JOB-OPTIONS: starts server 0 with a fresh key, and sets `server` and `address`.
serve() {
    [[ -e key ]] || ps-ctl keygen -o key
    export PS_KEY_FILE=$PWD/key
    rm -f address
    ps-serve --listen "${address:-127.0.0.1:0}" --address-file address --json "$@" >summary 2>>server.err &
    # shellcheck disable=SC2034
    server=$!
    await test -s address
    address=$(cat address)
}

# Every tool, and every verb.
list_commands() {
    local tool help
    for tool in "$PS_SOURCE"/bin/ps-*.c; do
        tool=$(basename "$tool" .c)
        help=$("$tool" --help)
        if [[ $help == *' COMMAND '* ]]; then
            sed -n "s/^  \([a-z]\+\)  *[A-Z].*/$tool \1/p" <<<"$help"
        else
            echo "$tool"
        fi
    done
}

# options_of TOOL [VERB]: their names, as --help lists them.
options_of() {
    "$@" --help | sed -n '/^Example:/,$d; s/^  \(-., \)\?--\([a-z0-9-]*\).*/\2/p'
}

end_children() {
    local pid
    for pid in $(jobs -p); do
        kill -KILL "$pid" 2>/dev/null || true
    done
}

run_test() (
    set -Eeuo pipefail
    trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
    trap end_children EXIT
    cd "$scratch/work"
    "$1"
)

run_tests() {
    local name names status number=0 scratch TIMEFORMAT='# %1R s, with %1U + %1S s of processor time'
    names=$(compgen -A function "test_${PS_ONLY:-}")
    echo "1..$(wc -w <<<"$names")"
    for name in $names; do
        scratch=$(mktemp -d)
        mkdir "$scratch/work"
        mkfifo "$scratch/silence"
        { time run_test "$name" </dev/null 3>&1 >"$scratch/log" 2>&1; } 2>&1
        status=$?
        number=$((number + 1))
        if ((status == SKIPPED)); then
            echo "ok $number - ${name#test_} # SKIP $(cat "$scratch/skip")"
        elif ((status == 0)); then
            echo "ok $number - ${name#test_}"
        else
            tail -n 30 "$scratch/log" "$scratch"/work/*.err 2>/dev/null | sed 's/^/# /'
            echo "not ok $number - ${name#test_}"
        fi
        rm -rf "$scratch"
    done
}
