#include "shapes.h"

#include <cstdlib>

namespace {
struct Local : Shape {
    int sides() const override { return 7; }
};
int next(int x) { return x + 1; }
long widen(long x) { return x; }
}

int Square::sides() const { return 4; }
int Square::area() const { return 16; }

Shape *make(int sides) {
    if (sides == 0) throw sides;
    return sides == 3 ? new Triangle : sides == 4 ? static_cast<Shape *>(new Square) : new Local;
}

Named *make_named() { return new Square; }

void *find(int which) { return which == 0 ? (void *)next : which == 1 ? (void *)widen : (void *)(int (*)(int))abs; }
