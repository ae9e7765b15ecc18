//! Builds a function that adds up an array, and calls it.

#![allow(unsafe_code, reason = "calling compiled code")]

use hardie::{Jit, Module, Signature, Type};

fn main() -> Result<(), hardie::Error> {
    let module = Module::new("example");
    let b = module.define(module.function("sum", &Signature::new(&[Type::PTR, Type::U64], Type::F64)));
    let (index, total) = (b.variable(b.zero(Type::U64)), b.variable(b.zero(Type::F64)));
    let [test, body, end] = [b.block(), b.block(), b.block()];
    b.jump(test);
    b.switch_to(test);
    b.branch(b.lt(b.get(index), b.param(1)), body, end);
    b.switch_to(body);
    let element = b.load(Type::F64, b.element_address(Type::F64, b.param(0), b.get(index)));
    b.set(total, b.add(b.get(total), element));
    b.set(index, b.add(b.get(index), 1));
    b.jump(test);
    b.switch_to(end);
    b.ret(b.get(total));
    b.finish()?; // Names the first wrong call, if there was one.

    let mut jit = Jit::default();
    jit.add(module)?;
    let sum = jit.function::<fn(*const f64, usize) -> f64>("sum")?;
    // SAFETY: the array has three elements.
    assert_eq!(unsafe { sum.call([1.5, 2.5, 38.0].as_ptr(), 3) }, 42.0);
    Ok(())
}
