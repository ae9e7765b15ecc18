//! Writes an object file whose `main` gets a struct from the C library and prints it, then links and runs it.

use std::process::Command;

use hardie::{Module, Options, Signature, Type};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let module = Module::new("division");
    let quotient_and_remainder = Type::structure(&[Type::I64, Type::I64]);
    let ldiv = module.function("ldiv", &Signature::new(&[Type::I64, Type::I64], quotient_and_remainder));
    let printf = module.function("printf", &Signature::variadic(&[Type::PTR], Type::I32));

    let b = module.define(module.function("main", &Signature::new(&[], Type::I32)));
    let division = b.call(ldiv, &[b.constant(Type::I64, 47), b.constant(Type::I64, 10)]);
    b.call(printf, &[b.string("%ld remainder %ld\n"), b.field(division, 0), b.field(division, 1)]);
    b.ret(0);
    b.finish()?;

    let executable = std::env::current_exe()?.with_file_name("division");
    let object = executable.with_extension("o");
    std::fs::write(&object, module.compile(&Options::default())?.bytes)?;
    assert!(Command::new("cc").arg(&object).arg("-o").arg(&executable).status()?.success());
    assert_eq!(Command::new(&executable).output()?.stdout, b"4 remainder 7\n");
    println!("wrote {}", object.display());
    Ok(())
}
