//! Debug information from the builder. toy's tests read it with gdb.

use hardie::{Data, DebugType, Emit, Jit, Level, Module, Options, Signature, Type};

/// A function with a variable of each sort of type.
fn module() -> Module {
    let module = Module::new("list.lang");
    let node = Type::structure(&[Type::PTR, Type::array(Type::U8, 4), Type::I32]);
    let (next, color) = (
        module.debug_pointer(module.debug_declare("Node", node)),
        module.debug_enum("Color", Type::I32, &[("Red", -1)]),
    );
    let described = module.debug_struct(
        "Node",
        node,
        &[("next", next), ("label", module.debug_array(DebugType::CHAR, 4)), ("color", color)],
    );
    module.debug_global(module.variable("head", Data::new().zeros(node)), "first", described, "list.lang", 1);
    let b = module.define(module.function("f", &Signature::new(&[Type::I64], Type::I64)));
    b.debug_function("double", Type::I64, "list.lang", 2);
    let count = b.named_param("count", module.debug_alias("Count", Type::I64), 0);
    b.open_scope();
    b.at(3, 7);
    b.named_slot("opaque", module.debug_pointer(module.debug_declare("Opaque", Type::structure(&[]))));
    b.named_slot("nameless", Type::union(&[Type::vector(Type::F32, 4), Type::F80, Type::BOOL]));
    b.set(count, b.mul(b.get(count), 2));
    b.close_scope();
    b.ret(b.get(count));
    b.finish().unwrap();
    module
}

#[test]
fn described_code_runs_and_keeps_its_names() {
    for level in [Level::O0, Level::O2] {
        let mut jit = Jit::new(Options::at(level));
        jit.add(module()).unwrap();
        assert_eq!(unsafe { jit.function::<fn(i64) -> i64>("f").unwrap().call(21) }, 42);
    }
    let text = module().compile(&Options { emit: Emit::Llvm, ..Options::at(Level::O0) }).unwrap().bytes;
    let object = hardie::compile(&text, &Options::at(Level::O0)).unwrap().bytes;
    for name in ["list.lang", "Node", "label", "Red", "first", "double", "Count", "Opaque", "nameless", "long double"] {
        assert!(object.split(|&byte| byte == 0).any(|text| text.ends_with(name.as_bytes())), "{name}");
    }
}
