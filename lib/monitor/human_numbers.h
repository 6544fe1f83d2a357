/* Formats numbers for people to read. Each text is returned by value. NaN becomes a dash. */
#pragma once

struct ps_human_text {
    char text[40];
};

/* "1:02:03". */
struct ps_human_text ps_human_duration(double seconds);
/* "3.4 MiB". */
struct ps_human_text ps_human_size(double size);
/* "12,345", "123.4" or "0.1234". */
struct ps_human_text ps_human_number(double number);
/* "93.41%". */
struct ps_human_text ps_human_percent(double share, int decimals);
/* A percentage for an accuracy, and else a plain number. */
struct ps_human_text ps_human_metric(const char *name, double value);
/* "2026-12-25 17:10 UTC". */
struct ps_human_text ps_human_date(double since_1970);
