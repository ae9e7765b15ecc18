// Crashes behind two magic values, which a fuzzer finds only if compares are traced.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t tag;
    uint64_t key;
    if (size < 12) return 0;
    memcpy(&tag, data, 4);
    if (tag != 0x4c7a3fe1) return 0;
    memcpy(&key, data + 4, 8);
    if (key != 0x9d2c5680e17b41f3) return 0;
    puts("both values found");
    fflush(stdout);
    abort();
}
