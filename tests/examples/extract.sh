# shellcheck shell=bash

# join_examples FOLDER PAGE: a guide's examples build on each other, so they are one script.
join_examples() {
    local parts
    mapfile -t parts < <(printf '%s\n' "$1/$2"_*.sh | sort -V)
    cat "${parts[@]}" >"$1/$2.sh"
    rm "${parts[@]}"
}

# extract_examples FOLDER: those of the README, the docs, the man pages and --help, a file each.
extract_examples() {
    local tool verb
    mkdir "$1"
    awk -v folder="$1" -f "$PS_SOURCE/tests/examples/extract.awk" \
        "$PS_SOURCE"/{README.md,docs/*.md,man/*.[0-9]}
    join_examples "$1" recommendation_md
    while read -r tool verb; do
        "$tool" ${verb:+"$verb"} --help | sed -n '/^Example:/,/^$/s/^  //p' >"$1/help_${tool//-/_}${verb:+_$verb}.sh"
    done < <(list_commands)
}
