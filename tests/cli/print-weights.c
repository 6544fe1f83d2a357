/* Prints a checkpoint's weights, one a line. */
#include "checkpoint/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    struct ps_error err = {.text = "usage: print-weights CHECKPOINT"};
    struct ps_checkpoint *checkpoint = argc == 2 ? ps_checkpoint_open(argv[1], &err) : NULL;
    size_t count = checkpoint ? ps_checkpoint_manifest(checkpoint)->layout.count : 0;
    float *weights = checkpoint ? ps_allocate(count, sizeof *weights, &err) : NULL;
    bool is_read = weights && ps_checkpoint_read_weights(checkpoint, weights, &err) == 0;
    for (size_t i = 0; is_read && i < count; i++)
        printf("%.9g\n", (double)weights[i]);
    if (!is_read)
        fprintf(stderr, "%s\n", err.text);
    free(weights);
    ps_checkpoint_close(checkpoint);
    return !is_read;
}
