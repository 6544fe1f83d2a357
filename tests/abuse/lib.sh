# shellcheck shell=bash
# What the tests of this folder share.
# shellcheck source=tests/cli/lib.sh
. "$PS_SOURCE/tests/cli/lib.sh"
PATH=$PS_BUILD/tests/abuse:$PATH

# Dense weights, Adam's moments, and tables that admit and evict.
recipe=(--model deepfm --train train.shard --batch 4 --schedule constant --table 'admit-after=2,evict-after=50')
# shellcheck disable=SC2034
job=("${recipe[@]}" --set 'width=4,hidden=32' --grads-to-wait 1)

make_ids() {
    make-data ids 200 300 | ps-shard import -q --label label - -o train.shard
}

# intrude VERB [ARGUMENT]: against the server that `serve` has started.
intrude() {
    intruder "$1" "${address##*:}" "${2:-}"
}

# lodge VERB [ARGUMENT]: likewise for one that stays. It sets `lodger`, and `said` to its first line.
lodge() {
    rm -f "$1.out"
    intruder "$1" "${address##*:}" "${2:-}" >"$1.out" &
    # shellcheck disable=SC2034
    lodger=$!
    await test -s "$1.out"
    # shellcheck disable=SC2034
    read -r said <"$1.out"
}

# work ADDRESS: starts a worker, and sets `worker`.
work() {
    ps-work -q --device ref --connect "$1" &
    # shellcheck disable=SC2034
    worker=$!
}

# goes_on RUN [STEPS]
goes_on() {
    local version
    version=$(version_of "$1")
    await has_reached "$1" $((${version:-0} + ${2:-2}))
}

# figure PID NAME: one of /proc/PID/status, in KiB.
figure() {
    awk -v name="$2:" '$1 == name { print $2 }' "/proc/$1/status"
}

descriptor_count() {
    local all=("/proc/$1/fd/"*)
    echo ${#all[@]}
}
