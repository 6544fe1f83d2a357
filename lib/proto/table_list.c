#include "proto/table_list.h"

struct ps_table_list ps_table_list_of(const struct ps_layout *layout, uint64_t leader,
                                      uint64_t followers)
{
    struct ps_table_list list = {0};
    for (uint64_t table = leader; table < layout->table_count; followers &= followers - 1) {
        list.tables[list.count++] = (uint16_t)table;
        list.width += layout->tables[table].width;
        if (list.width > PS_TABLE_WIDTH_MAX)
            break;
        if (followers == 0)
            return list;
        table = leader + 1 + (uint64_t)__builtin_ctzll(followers);
    }
    return (struct ps_table_list){0};
}
