#include <algorithm>
#include <array>
#include <span>

#include "kernel.h"

EXPORTED void axpy(double a, std::span<const double> x, std::span<double> y) {
    std::transform(x.begin(), x.end(), y.begin(), y.begin(), [a](double x, double y) { return a * x + y; });
}
RUN(axpy) { return axpy(0.5, {d->doubles, d->n / 2}, {static_cast<double *>(d->out), d->n / 2}), 0; }

struct Vec4 {
    float x, y, z, w;
    Vec4 operator+(const Vec4 &other) const { return {x + other.x, y + other.y, z + other.z, w + other.w}; }
    Vec4 operator*(float factor) const { return {x * factor, y * factor, z * factor, w * factor}; }
};
using Mat4 = std::array<Vec4, 4>;

EXPORTED Mat4 compose(const Mat4 &a, const Mat4 &b) {
    Mat4 product;
    for (int i = 0; i < 4; i++) product[i] = a[0] * b[i].x + a[1] * b[i].y + a[2] * b[i].z + a[3] * b[i].w;
    return product;
}
RUN(compose) {
    auto matrices = reinterpret_cast<const Mat4 *>(d->floats);
    for (size_t i = 0; i < d->n / 16; i++) static_cast<Mat4 *>(d->out)[i] = compose(matrices[i], matrices[i + 1]);
    return 0;
}

EXPORTED float squared_distance(std::span<const float> a, std::span<const float> b) {
#pragma clang fp reassociate(on)
    float sum = 0;
    for (size_t i = 0; i < a.size(); i++) {
        float difference = a[i] - b[i];
        sum += difference * difference;
    }
    return sum;
}
RUN(squared_distance) { return 256 * squared_distance({d->floats, d->n}, {d->floats + d->n, d->n}); }

struct Point { float x, y, z; };
EXPORTED void advance(std::span<Point> positions, std::span<const Point> speeds, float step) {
    for (size_t i = 0; i < positions.size(); i++) {
        positions[i].x += speeds[i].x * step;
        positions[i].y += speeds[i].y * step;
        positions[i].z += speeds[i].z * step;
    }
}
RUN(advance) {
    advance({static_cast<Point *>(d->out), d->n / 2}, {reinterpret_cast<const Point *>(d->floats), d->n / 2}, 0.25f);
    return 0;
}

EXPORTED void dense_layer(int32_t *out, const int8_t *weights, const uint8_t *in, int rows, int columns) {
    for (int row = 0; row < rows; row++) {
        int32_t sum = 0;
        for (int column = 0; column < columns; column++) sum += weights[row * columns + column] * in[column];
        out[row] = std::max(sum, 0);
    }
}
RUN(dense_layer) {
    dense_layer(static_cast<int32_t *>(d->out), reinterpret_cast<const int8_t *>(d->bytes), d->bytes + 7, 32, d->n / 8);
    return 0;
}

EXPORTED void relax_paths(int *distance, const int *through, int first_leg, int count) {
    for (int j = 0; j < count; j++)
        if (first_leg + through[j] < distance[j]) distance[j] = first_leg + through[j];
}
RUN(relax_paths) {
    auto distance = static_cast<int *>(d->out);
    std::copy_n(d->ints, d->n, distance);
    return relax_paths(distance, d->ints + d->n, 1000, d->n), 0;
}
