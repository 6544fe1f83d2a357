#include "import/schema/stats_merge.h"

/* Only two things that a scan does depend on the counts: the first array gives the dtype, and a
 * column that is plainly text is no longer parsed. The second must hold all through the block or
 * nowhere in it, from the old counts and from the present ones, in whatever order its cells came.
 */
bool ps_column_stats_may_merge(const struct ps_column_stats *stats,
                               const struct ps_column_stats *copy,
                               const struct ps_column_counts *start)
{
    const size_t findings = offsetof(struct ps_column_stats, text_example);
    if (memcmp((const char *)stats + findings, (const char *)copy + findings,
               sizeof *stats - findings) != 0 ||
        (start->arrays == 0 && copy->counts.arrays > 0))
        return false;
    int64_t old_lead = ps_column_text_lead(start), lead = ps_column_text_lead(&stats->counts);
    int64_t gain = (int64_t)(copy->counts.texts - start->texts);
    int64_t loss = old_lead + gain - ps_column_text_lead(&copy->counts);
    return PS_MAX(old_lead, lead) + gain <= PS_PLAIN_TEXT_LEAD ||
           PS_MIN(old_lead, lead) - loss > PS_PLAIN_TEXT_LEAD;
}

void ps_column_stats_merge_counts(struct ps_column_stats *stats, const struct ps_column_stats *copy,
                                  const struct ps_column_counts *start)
{
    struct ps_column_counts *counts = &stats->counts;
    counts->numbers += copy->counts.numbers - start->numbers;
    counts->numerals += copy->counts.numerals - start->numerals;
    counts->arrays += copy->counts.arrays - start->arrays;
    counts->booleans += copy->counts.booleans - start->booleans;
    counts->texts += copy->counts.texts - start->texts;
    counts->text_lists += copy->counts.text_lists - start->text_lists;
    counts->times += copy->counts.times - start->times;
    counts->time_lists += copy->counts.time_lists - start->time_lists;
    counts->fractions += copy->counts.fractions - start->fractions;
    counts->literals += copy->counts.literals - start->literals;
    counts->images += copy->counts.images - start->images;
}
