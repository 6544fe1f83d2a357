# Prints one random table, as a writer spells it.
#
#     awk -v seed=N -v order=N -v writer=pandas|spark -v format=csv|tsv|jsonl -f spell-table.awk
#
# The values follow from `seed` alone. `order` gives the order of the columns, and the writer's
# options: pandas's index, and whether Spark has a column of ids as doubles.

# Each awk has a rand() of its own; this is Park and Miller's.
function draw(count) {
    state = state * 16807 % 2147483647
    return state % count
}

function json_text(text) {
    gsub(/\\/, "&&", text)
    gsub(/"/, "\\\\&", text)
    return "\"" text "\""
}

function python_text(text) {
    return index(text, "'") ? "\"" text "\"" : "'" text "'"
}

function java_double(integer,    digits) {
    if (length(integer) < 8)
        return integer ".0"
    digits = substr(integer, 2)
    sub(/0*$/, "", digits)
    return substr(integer, 1, 1) "." (digits == "" ? "0" : digits) "E" length(integer) - 1
}

function spell_list(value, has_texts,    items, count, i, out, is_python) {
    is_python = writer == "pandas" && format != "jsonl"
    count = split(value, items, ";")
    for (i = 1; i <= count; i++) {
        if (has_texts)
            items[i] = is_python ? python_text(items[i]) : json_text(items[i])
        out = out (i == 1 ? "" : is_python ? ", " : ",") items[i]
    }
    return "[" out "]"
}

function spell(name, value) {
    if (name == "user" && writer == "pandas")
        return has_null[name] ? value ".0" : value
    if (name == "user")
        return has_doubles ? java_double(value) : value
    if (name == "flag" && writer == "pandas" && format != "jsonl")
        return value == "true" ? "True" : "False"
    if (name == "tags" || name == "items")
        return spell_list(value, name == "tags")
    if (format == "jsonl" && (name == "place" || name == "shop"))
        return json_text(value)
    return value
}

function quote(cell) {
    if (!index(cell, separator) && !index(cell, "\""))
        return cell
    gsub(/"/, writer == "pandas" ? "&&" : "\\\\&", cell)
    return "\"" cell "\""
}

function make_list(has_texts,    count, out) {
    for (count = draw(4); count > 0; count--)
        out = out (out == "" ? "" : ";") (has_texts ? tags[1 + draw(tag_count)] : draw(9))
    return out
}

function make_value(name) {
    if (name == "user")
        return sprintf("%d", (1 + draw(20)) * (draw(2) ? 1 : 12345670))
    if (name == "hash")
        return "1844674407370955160" draw(10)
    if (name == "place")
        return places[1 + draw(place_count)]
    if (name == "shop")
        return draw(4) ? draw(5) : "guest"
    if (name == "flag")
        return draw(2) ? "true" : "false"
    if (name == "price")
        return draw(50) "." (draw(2) ? "0" : "25")
    return name == "label" ? draw(2) : make_list(name == "tags")
}

function print_row(row,    c, name, line, is_null, cell) {
    line = has_index ? row separator : ""
    for (c = 1; c <= column_count; c++) {
        name = names[c]
        is_null = (row, name) in nulls
        cell = is_null ? "" : spell(name, values[row, name])
        if (format != "jsonl")
            line = line quote(cell) (c < column_count ? separator : "")
        else if (!is_null || writer == "pandas")
            line = line (line == "" ? "" : ",") "\"" name "\":" (is_null ? "null" : cell)
    }
    print format == "jsonl" ? "{" line "}" : line
}

BEGIN {
    row_count = 120
    column_count = split("user hash place shop flag price tags items label", names, " ")
    place_count = split("NA|DE|null|None|nan|# 1|a, b|12\" wide|say \"hi\"|Zoë", places, "|")
    tag_count = split("NA|a, b|it's|7|x]", tags, "|")
    state = seed * 7919 + 1
    for (c = 1; c <= column_count; c++) {
        name = names[c]
        null_percent = name == "label" ? 0 : draw(3) * 25
        for (row = 0; row < row_count; row++) {
            values[row, name] = make_value(name)
            if (draw(100) < null_percent)
                nulls[row, name] = has_null[name] = 1
        }
    }

    state = order * 104729 + 1
    for (c = column_count; c > 1; c--) {
        other = 1 + draw(c)
        name = names[c]
        names[c] = names[other]
        names[other] = name
    }
    has_index = draw(2) && writer == "pandas" && format != "jsonl"
    has_doubles = draw(2)
    separator = format == "tsv" ? "\t" : ","
    for (c = 1; format != "jsonl" && c <= column_count; c++)
        printf "%s%s%s", c == 1 && has_index ? separator : "", names[c], c < column_count ? separator : "\n"
    for (row = 0; row < row_count; row++)
        print_row(row)
}
