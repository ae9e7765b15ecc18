//! The printer, on text that it reads back and on what only the builder can make.

use expect_test::{expect, expect_file};
use hardie_ir::{
    Block, Bodies, Builder, Function, FunctionInfo, GlobalData, GlobalKind, IdVec, Module, Opcode, Signature, Type,
    print,
};

fn reprint(text: &str) -> String {
    let (module, reader) = hardie_reader::read(text.as_bytes(), &Default::default()).unwrap();
    let body = |global| {
        module.globals[global].function().filter(|info| info.defined)?;
        let mut text = String::new();
        print::function(&module, global, &reader.load(&module, global).unwrap(), &mut text);
        Some(text)
    };
    let (bodies, mut out): (IdVec<_, _>, _) = (module.globals.ids().map(body).collect(), String::new());
    print::module(&module, |_| true, |global| bodies[global].as_deref(), &mut out);
    out
}

/// The file is its own snapshot.
#[test]
fn printed_text_reads_back_as_itself() {
    expect_file!["everything.ll"].assert_eq(&reprint(include_str!("everything.ll")));
}

#[test]
fn definitions_that_are_left_out_become_declarations() {
    let text = "@table = available_externally constant [2 x ptr] [ptr @inline, ptr @dead]
        define available_externally void @inline() { ret void }
        declare void @dead()";
    let (module, _) = hardie_reader::read(text.as_bytes(), &Default::default()).unwrap();
    let mut out = String::new();
    print::module(&module, |global| module.globals[global].name != "dead", |_| None, &mut out);
    assert!(out.contains("\n@table = external constant [16 x i8], align 8\n\ndeclare void @inline()\n"), "{out}");
}

#[test]
fn what_llvm_lacks_is_spelled_out() {
    let mut module = Module::default();
    let signature = module.context.intern_signature(&Signature::new(Type::I32, &[Type::I32]));
    let global = module.globals.add(GlobalData::new("f", GlobalKind::Function(FunctionInfo::new(signature, true))));
    let mut function = Function::new(&module.context, signature);
    let (input, join) = (function.params()[0], function.add_block());
    let mut builder = Builder::new(&mut function, Block::ENTRY);
    let (high, overflows) =
        (builder.apply_int(Opcode::SMulHigh, input, 7), builder.apply_int(Opcode::UAddOverflow, input, 1));
    builder.branch(overflows, join, join);
    let phi = builder.add_phi(join, Type::I32);
    builder.set_operand(phi, 0, input);
    builder.set_operand(phi, 1, high);
    builder.block = join;
    builder.ret(Some(phi));
    let mut text = String::new();
    print::function(&module, global, &function, &mut text);
    expect![[r#"
        define i32 @f(i32 %v0) {
        b0:
          %v1 = sext i32 %v0 to i64
          %v2 = sext i32 7 to i64
          %v3 = mul i64 %v1, %v2
          %v4 = lshr i64 %v3, 32
          %v5 = trunc i64 %v4 to i32
          %v6 = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %v0, i32 1)
          %v7 = extractvalue { i32, i1 } %v6, 1
          br i1 %v7, label %b2, label %b1
        b1:
          br label %b2
        b2:
          %v8 = phi i32 [ %v0, %b0 ], [ %v5, %b1 ]
          ret i32 %v8
        }
        declare { i32, i1 } @llvm.uadd.with.overflow.i32(i32, i32)
    "#]]
    .assert_eq(&text);
}
