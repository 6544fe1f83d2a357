#!/usr/bin/env bash
# Compares seven daily jobs that are chained by --init with one job on all the days.
#
#     daily-chain.sh CSV ADDED DROPPED LIMIT MODEL...
#
# The table's rows are cut into seven days and a held-out eighth part. The column ADDED is there from
# day 4 on, and DROPPED until day 5. Prints a line of JSON for each model, and fails if a chain's AUC
# is over LIMIT below the one job's. Every job has default options, and those in PS_CHAIN_OPTIONS.
set -euo pipefail
csv=$(realpath "$1") added=$2 dropped=$3 limit=$4
shift 4
read -ra options <<<"${PS_CHAIN_OPTIONS:-}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

awk -F , -v count="$(($(wc -l <"$csv") - 1))" -v added="$added" -v dropped="$dropped" '
    function write(day, i, line) {
        for (i = 1; i <= NF; i++)
            if (!(name[i] == added && day < 4) && !(name[i] == dropped && day >= 6))
                line = line "," $i
        print substr(line, 2) >(day ".csv")
    }
    NR == 1 { split($0, name); for (day = 1; day <= 8; day++) write(day) }
    NR > 1 { write(1 + int((NR - 2) * 8 / count)) }' "$csv"

mkdir days
ps-shard import -q 1.csv -o days/1.shard
for day in 2 3 4 5 6 7; do
    ps-shard import -q --like days/$((day - 1)).shard --keep-new $day.csv -o days/$day.shard 2>>log
done
ps-shard import -q --like days/7.shard 8.csv -o held-out.shard 2>>log

train() {
    ps-run -q "${options[@]}" "$@" >>log 2>&1 || { cat log >&2 && false; }
}

status=0
for model; do
    train --model "$model" --train days --dir whole
    train --model "$model" --train days/1.shard --dir 1
    for day in 2 3 4 5 6 7; do
        train --init $((day - 1)) --train days/$day.shard --dir $day
        rm -r $((day - 1))
    done
    ps-eval -q --json --data held-out.shard whole 7 2>>log | jq -sc --arg model "$model" '{$model, one_job: .[0].auc,
        chain: .[1].auc, difference: (.[1].auc - .[0].auc), one_job_loss: .[0].loss, chain_loss: .[1].loss}' | tee result
    [[ $(jq ".difference >= -$limit" result) == true ]] || status=1
    rm -r whole 7
done
exit $status
