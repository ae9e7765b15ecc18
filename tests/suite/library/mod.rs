//! The public API: the builder, the JIT and custom passes.

#![allow(unsafe_code, reason = "calling the code under test")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each block calls what its test has just built")]

mod control;
mod debug;
mod documents;
mod jit;
mod misuse;
mod passes;
mod values;

use hardie::jit::{Callable, FunctionType};
use hardie::{Builder, Emit, Jit, Level, Module, Options};

/// Defines `name`, with the signature `F`.
fn define<F: FunctionType>(module: &Module, name: &str, build: impl FnOnce(&Builder)) {
    let b = module.define(module.function(name, &F::signature()));
    build(&b);
    b.finish().unwrap();
}

/// The function that `build` makes, unoptimized and optimized. Its text must read back too.
fn compiled<F: FunctionType>(build: impl Fn(&Builder)) -> [Callable<F>; 2] {
    [Level::O0, Level::O2].map(|level| {
        let module = Module::new("test");
        define::<F>(&module, "f", &build);
        let text = module.to_string();
        hardie::compile(text.as_bytes(), &Options { emit: Emit::Llvm, ..Options::at(Level::O0) }).expect(&text);
        let mut jit = Jit::new(Options::at(level));
        jit.add(module).unwrap();
        jit.function("f").unwrap()
    })
}
