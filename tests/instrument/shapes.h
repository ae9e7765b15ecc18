// What `shapes.cpp` offers to `users.cpp`, from the same program or from a shared library.
#pragma once

struct Shape {
    virtual ~Shape() = default;
    virtual int sides() const = 0;
    int doubled() const { return 2 * sides(); }
};
struct Named {
    virtual const char *name() const { return "shape"; }
};
struct Square : Shape, Named {
    int sides() const override;
    int area() const;
};
struct Triangle : Shape {
    int sides() const override { return 3; }
};

Shape *make(int sides);
Named *make_named();
extern "C" void *find(int which);
