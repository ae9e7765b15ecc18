// Without a mistake it prints one line. Each mistake must trap.
#include <cstdio>
#include <cstring>

#include "shapes.h"

// It has the name of a class in the other source.
namespace {
struct Local : Shape {
    int sides() const override { return 9; }
};
}

template <class To> static To *disguise(const void *object) {
    To *volatile result;
    std::memcpy((void *)&result, &object, sizeof object);
    return result;
}

int use(const char *mistake) {
    auto is = [&](const char *name) { return std::strcmp(mistake, name) == 0; };
    if (is("icall")) return ((int (*)(int))find(1))(1) < 0;
    if (is("vcall")) return disguise<Shape>(make_named())->sides() < 0;
    if (is("nvcall")) return disguise<Square>(make(3))->area() < 0;
    if (is("derived")) return !static_cast<Square *>(make(3));
    if (is("unrelated")) return !static_cast<Named *>((void *)make(3));
    if (is("local")) return !static_cast<Local *>(make(7));

    int (Shape::*volatile member)() const = &Shape::sides;
    int (Square::*volatile plain)() const = &Square::area;
    Local own;
    Square *square = static_cast<Square *>(make(4));
    std::printf("%d %d %d %d %d %s", make(3)->doubled(), make(7)->sides(), disguise<Local>(&own)->sides(),
                (square->*member)(), (square->*plain)(), make_named()->name());
    try {
        make(0);
    } catch (int) {
        std::printf(" %d %d\n", ((int (*)(int))find(0))(1), ((int (*)(int))find(2))(-5));
    }
    delete square;
    return 0;
}
