/* The report's head and style sheet, and HTML escaping. */
#include "monitor/html_page.h"

#include "base/text.h"

static const char style[] =
    ":root{color-scheme:light dark;--ground:#f5f6f8;--card:#fff;--ink:#1b2430;--faint:#5f6b7a;"
    "--rule:#e3e7ec;--hit:37,99,235;--miss:220,60,40}\n"
    "@media(prefers-color-scheme:dark){:root{--ground:#11151b;--card:#1a2029;--ink:#e4e9f0;"
    "--faint:#98a4b3;--rule:#2b3440;--hit:70,125,240;--miss:235,90,65}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;max-width:1240px;padding:28px 20px;background:var(--ground);"
    "color:var(--ink);font:14px/1.45 system-ui,sans-serif;font-variant-numeric:tabular-nums}\n"
    "h1{margin:0;font-size:26px;overflow-wrap:anywhere}\n"
    "h2{margin:30px 0 10px;font-size:17px}\n"
    "h3{margin:0 0 6px;font-size:14px}\n"
    "p,small,footer{color:var(--faint);font-weight:400}\n"
    "p{margin:4px 0 14px}\n"
    "small{margin-left:8px;font-size:12px}\n"
    "footer{margin-top:28px;font-size:12px}\n"
    ".card{background:var(--card);border:1px solid var(--rule);border-radius:8px;"
    "padding:14px 16px;overflow-x:auto;break-inside:avoid}\n"
    ".card+.wide{margin-top:12px}\n"
    "summary{cursor:pointer;font-weight:600}\n"
    ".tiles{display:flex;flex-wrap:wrap;gap:12px}\n"
    ".tiles>div{flex:1 1 150px;min-width:max-content}\n"
    ".charts,.minor{display:grid;gap:12px}\n"
    ".tiles b{display:block;font-size:22px;white-space:nowrap}\n"
    ".tiles span{color:var(--faint);font-size:12px}\n"
    ".charts{grid-template-columns:repeat(auto-fill,minmax(min(460px,100%),1fr))}\n"
    ".minor{grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr))}\n"
    "table{border-collapse:collapse}\n"
    "th{color:var(--faint);font-weight:500;text-align:left}\n"
    ".list{width:100%}\n"
    ".list td,.list th{padding:5px 14px 5px 0;vertical-align:top;overflow-wrap:break-word}\n"
    ".list tr+tr>*{border-top:1px solid var(--rule)}\n"
    ".list .n{text-align:right;white-space:nowrap}\n"
    ".list .w{white-space:nowrap}\n"
    ".run:before{content:'';display:inline-block;width:10px;height:10px;margin-right:7px;"
    "border-radius:50%;background:var(--c)}\n"
    ".key .run{margin-right:16px;display:inline-block}\n"
    "svg{display:block;width:100%}\n"
    "svg text{fill:var(--faint);font-size:12px}\n"
    ".minor svg text{font-size:17px}\n"
    ".grid{stroke:var(--rule)}\n"
    ".resume{stroke:var(--c);stroke-dasharray:3 4;opacity:.55}\n"
    ".ideal{stroke:var(--faint);stroke-dasharray:5 4}\n"
    ".slices .value{min-width:90px;max-width:260px;overflow-wrap:anywhere}\n"
    ".slices .all{font-weight:600}\n"
    ".share{width:90px;min-width:60px}\n"
    ".share i{display:block;height:8px;margin-top:6px;background:var(--c);opacity:.55}\n"
    ".band{fill:var(--c);stroke:var(--c);stroke-width:.7;stroke-linejoin:round;opacity:.16}\n"
    ".line{fill:none;stroke:var(--c);stroke-width:2;stroke-linejoin:round}\n"
    ".thin{stroke-width:1.3;opacity:.6}\n"
    "circle{fill:var(--c);stroke:var(--card)}\n"
    ".confusion{display:flex;flex-wrap:wrap;gap:16px 36px;align-items:flex-start;margin-top:10px}\n"
    ".confusion>div{flex:1 1 260px}\n"
    ".confusion table+h3{margin-top:18px}\n"
    ".confusion>svg{flex:0 1 620px}\n"
    ".matrix{font-size:12px}\n"
    ".matrix td{min-width:44px;height:34px;padding:0 3px;text-align:center;"
    "border:1px solid var(--card)}\n"
    ".dense{font-size:10px}\n"
    ".dense td{min-width:26px;height:22px;padding:0 1px}\n"
    ".matrix th{padding:0 8px;text-align:right;white-space:nowrap}\n"
    ".matrix th div{max-width:130px;max-height:130px;overflow:hidden;text-overflow:ellipsis}\n"
    ".matrix thead th{padding:0 0 6px;text-align:center;vertical-align:bottom}\n"
    ".turned{writing-mode:vertical-rl;transform:rotate(180deg);margin:auto;text-align:left}\n"
    ".strong{color:#fff}\n";

static const char *const colours[PS_HTML_COLOUR_COUNT] = {
    "#2f6fed", "#e8710a", "#12a06a", "#d93654", "#8b5cf6",
    "#0ea5c4", "#b58900", "#db4fb0", "#7d8b21", "#7b8794"};

void ps_html_begin(const struct ps_html_page *page)
{
    FILE *out = page->out;
    fprintf(out,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"/>\n"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\"/>\n"
            "<meta http-equiv=\"Content-Security-Policy\" "
            "content=\"default-src 'none';style-src 'unsafe-inline'\"/>\n<title>%s",
            ps_html_escape(page->runs[0]->name).text);
    if (page->run_count > 1)
        fprintf(out, " and %zu more", page->run_count - 1);
    fprintf(out, " - pskit</title>\n<style>\n%s", style);
    for (size_t i = 0; i < PS_COUNT_OF(colours); i++)
        fprintf(out, ".c%zu{--c:%s}\n", i, colours[i]);
    fputs("</style></head><body>\n", out);
}

struct ps_html_text ps_html_escape(const char *text)
{
    char clean[PS_HTML_TEXT_MAX];
    struct ps_html_text escaped;
    char *out = escaped.text;
    ps_text_sanitize(clean, sizeof clean, ps_text_span(text));
    for (const char *at = clean; *at; at++) {
        if (strchr("&<>\"'", *at))
            out += sprintf(out, "&#%d;", *at);
        else
            *out++ = *at;
    }
    *out = '\0';
    return escaped;
}

struct ps_html_text ps_html_run(const struct ps_html_page *page, size_t run)
{
    struct ps_html_text span;
    snprintf(span.text, sizeof span.text, "<span class=\"run c%zu\">%.*s</span>",
             run % PS_HTML_COLOUR_COUNT, 5 * PS_HTML_TEXT_MAX,
             ps_html_escape(page->runs[run]->name).text);
    return span;
}
