/* A fuzz target that inflates its input, up to a fixed amount of output. */
#include <stdint.h>
#include "zlib.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unsigned char output[1 << 12];
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = size, .next_out = output, .avail_out = sizeof output};
    if (inflateInit(&stream) != Z_OK) return 0;
    inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    return 0;
}
