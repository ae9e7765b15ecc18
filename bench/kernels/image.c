#include <stdlib.h>

#include "kernel.h"

typedef struct { uint8_t r, g, b, a; } pixel;

static inline uint8_t clamp_byte(int value) { return value < 0 ? 0 : value > 255 ? 255 : value; }

EXPORTED void alpha_blend(pixel *dst, const pixel *src, size_t count) {
    for (size_t i = 0; i < count; i++) {
        unsigned alpha = src[i].a, rest = 255 - alpha;
        dst[i].r = (src[i].r * alpha + dst[i].r * rest) / 255;
        dst[i].g = (src[i].g * alpha + dst[i].g * rest) / 255;
        dst[i].b = (src[i].b * alpha + dst[i].b * rest) / 255;
        dst[i].a = 255;
    }
}
RUN(alpha_blend) { return alpha_blend(d->out, (const pixel *)d->bytes, d->n), 0; }

EXPORTED void brighten(uint8_t *pixels, const uint8_t *source, int count, int amount) {
    for (int i = 0; i < count; i++) pixels[i] = clamp_byte(source[i] + amount);
}
RUN(brighten) { return brighten(d->out, d->bytes, 4 * d->n, d->n % 64), 0; }

EXPORTED void sobel(uint8_t *edges, const uint8_t *image, int width, int height) {
    for (int y = 1; y < height - 1; y++) {
        const uint8_t *above = image + (y - 1) * width, *row = above + width, *below = row + width;
        for (int x = 1; x < width - 1; x++) {
            int gx = above[x + 1] - above[x - 1] + 2 * (row[x + 1] - row[x - 1]) + below[x + 1] - below[x - 1];
            int gy = below[x - 1] + 2 * below[x] + below[x + 1] - above[x - 1] - 2 * above[x] - above[x + 1];
            int magnitude = abs(gx) + abs(gy);
            edges[y * width + x] = magnitude > 255 ? 255 : magnitude;
        }
    }
}
RUN(sobel) { return sobel(d->out, d->bytes, d->n / 6, 24), 0; }

EXPORTED void halve(uint8_t *dst, const uint8_t *src, int width, int height, ptrdiff_t stride) {
    for (int y = 0; y < height; y++, dst += width, src += 2 * stride)
        for (int x = 0; x < width; x++)
            dst[x] = (src[2 * x] + src[2 * x + 1] + src[stride + 2 * x] + src[stride + 2 * x + 1] + 2) >> 2;
}
RUN(halve) { return halve(d->out, d->bytes, d->n / 6, 16, d->n / 3), 0; }

EXPORTED void yuv_to_rgb(uint8_t *rgb, const uint8_t *ys, const uint8_t *us, const uint8_t *vs, int count) {
    for (int i = 0; i < count; i++) {
        int y = 298 * (ys[i] - 16) + 128, u = us[i] - 128, v = vs[i] - 128;
        *rgb++ = clamp_byte((y + 409 * v) >> 8);
        *rgb++ = clamp_byte((y - 100 * u - 208 * v) >> 8);
        *rgb++ = clamp_byte((y + 516 * u) >> 8);
    }
}
RUN(yuv_to_rgb) { return yuv_to_rgb(d->out, d->bytes, d->bytes + d->n, d->bytes + 2 * d->n, d->n), 0; }

EXPORTED void predict_block(uint8_t *dst, const uint8_t *before, const uint8_t *after, int stride) {
    for (int y = 0; y < 16; y++) {
        for (int x = 0; x < 16; x++) dst[x] = (before[x] + after[x] + 1) >> 1;
        dst += stride, before += stride, after += stride;
    }
}
RUN(predict_block) {
    for (size_t x = 0; x < 256; x += 16) predict_block((uint8_t *)d->out + x, d->bytes + x, d->bytes + x + d->n, d->n / 6);
    return 0;
}

EXPORTED void pack_565(uint16_t *dst, const uint32_t *argb, unsigned count) {
    while (count--) {
        uint32_t colour = *argb++;
        *dst++ = (colour >> 8 & 0xf800) | (colour >> 5 & 0x07e0) | (colour >> 3 & 0x001f);
    }
}
RUN(pack_565) { return pack_565(d->out, (const uint32_t *)d->ints, d->n), 0; }
