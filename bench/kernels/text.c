#include "kernel.h"

EXPORTED void upper_case(char *to, const char *from, size_t length) {
    for (const char *end = from + length; from != end; from++, to++)
        *to = *from >= 'a' && *from <= 'z' ? *from - ('a' - 'A') : *from;
}
RUN(upper_case) { return upper_case(d->out, d->text, 4 * d->n), 0; }

EXPORTED size_t count_characters(const char *utf8, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        if ((utf8[i] & 0xc0) != 0x80) count++;
    return count;
}
RUN(count_characters) { return count_characters(d->text, 4 * d->n); }

static char hex_digit(unsigned nibble) { return nibble < 10 ? '0' + nibble : 'a' + nibble - 10; }
EXPORTED void hex_encode(char *text, const uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) {
        text[2 * i] = hex_digit(bytes[i] >> 4);
        text[2 * i + 1] = hex_digit(bytes[i] & 15);
    }
    text[2 * length] = 0;
}
RUN(hex_encode) { return hex_encode(d->out, d->bytes, 2 * d->n), 0; }

EXPORTED uint16_t internet_checksum(const uint8_t *packet, int length) {
    uint32_t sum = 0;
    for (; length > 1; length -= 2, packet += 2) sum += packet[0] << 8 | packet[1];
    if (length) sum += packet[0] << 8;
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    return ~sum;
}
RUN(internet_checksum) { return internet_checksum(d->bytes, d->n * 3 / 4); }

EXPORTED int needs_quoting(const char *field, int length) {
    int found = 0;
    for (int i = 0; i < length; i++)
        if (field[i] == '"' || field[i] == ';' || field[i] == '\r') found = 1;
    return found;
}
RUN(needs_quoting) { return needs_quoting(d->text, 2 * d->n); }
