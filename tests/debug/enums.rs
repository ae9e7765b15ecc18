use std::hint::black_box;

#[allow(dead_code)]
enum Shape {
    Dot,
    Circle(u32),
    Box { width: i16, height: i64 },
}

struct Scene {
    front: Shape,
    back: Shape,
    label: Option<&'static str>,
}

#[inline(always)]
fn check(total: usize) {
    assert!(total < 100, "too large"); // check
}

#[inline(never)]
fn measure(scene: &Scene, sizes: &Vec<usize>) -> usize {
    let total = sizes[0] + 2;
    black_box((&scene.front, &scene.back, &scene.label, total)); // measure
    check(total * sizes[1]); // call
    black_box((scene, sizes));
    total
}

fn main() {
    let scene = Scene { front: Shape::Circle(7), back: Shape::Box { width: -2, height: 9 }, label: Some("first") };
    let sizes = vec![5, 100 * std::env::args().count() - 98, 11];
    black_box(measure(black_box(&scene), &sizes)); // main
}
