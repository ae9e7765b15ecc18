#include <stdlib.h>

#include "kernel.h"

EXPORTED void mix(int16_t *out, const int16_t *first, const int16_t *second, size_t samples) {
    for (size_t i = 0; i < samples; i++) {
        int sum = first[i] + second[i];
        if (sum > INT16_MAX) sum = INT16_MAX;
        else if (sum < INT16_MIN) sum = INT16_MIN;
        out[i] = sum;
    }
}
RUN(mix) { return mix(d->out, d->shorts, d->shorts + 2 * d->n, 2 * d->n), 0; }

EXPORTED void quantize(int16_t *out, const float *in, int samples) {
    for (int i = 0; i < samples; i++) {
        float sample = in[i];
        if (sample > 1.0f) sample = 1.0f;
        if (sample < -1.0f) sample = -1.0f;
        out[i] = (int16_t)(sample * 32767.0f);
    }
}
RUN(quantize) { return quantize(d->out, d->floats, d->n), 0; }

EXPORTED void split_stereo(float *left, float *right, const int16_t *frames, int count) {
    for (int i = 0; i < count; i++) {
        left[i] = frames[2 * i] / 32768.0f;
        right[i] = frames[2 * i + 1] / 32768.0f;
    }
}
RUN(split_stereo) { return split_stereo(d->out, (float *)d->out + d->n, d->shorts, d->n), 0; }

struct level { int peak; int64_t energy; };
EXPORTED struct level meter(const int16_t *samples, int count) {
    struct level level = {0, 0};
    for (int i = 0; i < count; i++) {
        int size = abs(samples[i]);
        if (size > level.peak) level.peak = size;
        level.energy += samples[i] * samples[i];
    }
    return level;
}
RUN(meter) {
    struct level level = meter(d->shorts, d->n);
    return level.energy + level.peak;
}

struct filter { float coefficient, previous; };
EXPORTED void emphasize(struct filter *filter, float *out, const float *in, size_t count) {
    float previous = filter->previous, coefficient = filter->coefficient;
    for (size_t i = 0; i < count; i++) {
        float sample = in[i];
        out[i] = sample - coefficient * previous;
        previous = sample;
    }
    filter->previous = previous;
}
RUN(emphasize) {
    struct filter filter = {0.97f, 0.5f};
    emphasize(&filter, d->out, d->floats, d->n);
    return (int)(filter.previous * 16);
}

EXPORTED void fir(int16_t *out, const int16_t *in, int count, const int16_t *taps, int length) {
    for (int i = 0; i < count; i++) {
        int32_t sum = 1 << 14;
        for (int k = 0; k < length; k++) sum += (taps[k] >> 6) * in[i + length - 1 - k];
        out[i] = sum >> 15;
    }
}
RUN(fir) { return fir(d->out, d->shorts, d->n / 8, d->shorts + d->n, d->n / 45), 0; }
