//! The code in the README and the tutorial is that of examples, which `cargo test` runs.

/// The Rust blocks of a page.
fn blocks(page: &str) -> Vec<&str> {
    page.split("```rust\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// An example, without what only this workspace's lints need.
fn plain(example: &str) -> String {
    example.replace("#![allow(unsafe_code, reason = \"calling compiled code\")]\n\n", "")
}

#[test]
fn the_readme_shows_the_jit_example() {
    let example = plain(include_str!("../../../examples/jit.rs"));
    assert_eq!(blocks(include_str!("../../../README.md")), [&example]);
    assert!(example.lines().count() <= 30);
}

#[test]
fn the_tutorial_is_its_example() {
    let shown = blocks(include_str!("../../../docs/tutorial.md")).join("\n");
    assert_eq!(shown, plain(include_str!("../../../examples/tutorial.rs")));
}
