//! What the verifier refuses, and how it says so.

use hardie_ir::{
    Block, Bodies, Builder, Case, Culprit, Error, Flags, Function, Module, Node, Opcode, Shape, Signature, Type, Value,
    verify, verify_structure,
};

fn read(text: &str) -> Result<(), Error> {
    let (module, reader) = hardie_reader::read(text.as_bytes(), &Default::default())?;
    let mut defined = module.globals.entries().filter(|(_, data)| data.function().is_some_and(|info| info.defined));
    defined.try_for_each(|(global, _)| reader.load(&module, global).map(drop))
}

fn read_body(body: &str) -> Result<(), Error> {
    read(&format!(
        "declare i32 @g()\n define i32 @f(i1 %c, i32 %n, ptr %p) personality ptr @g {{\nentry:\n{}\n}}",
        body.replace(';', "\n")
    ))
}

const PAD: &str = "pad: %e = landingpad { ptr, i32 } cleanup";

#[test]
fn bad_bodies() {
    let invoke = format!("%x = invoke i32 @g() to label %next unwind label %pad; {PAD}");
    for (body, message) in [
        (
            "br i1 %c, label %add, label %retry; add: %sum = add i32 %n, 1; br label %end; retry: br label %end; end: ret i32 %sum",
            "`%sum` is used before it is defined on the path through `%retry`",
        ),
        ("%x = add i32 %x, 1; ret i32 %x", "`%x` is used before it is defined"),
        (&format!("{invoke}; ret i32 %x; next: ret i32 0"), "`%x` is used before it is defined"),
        (&format!("{invoke}; br label %next; next: ret i32 %x"), "on the path through `%pad`"),
        (&format!("{invoke}; ret i32 0; next: br label %pad"), "only unwinding may reach a `landingpad`"),
        (
            "%x = invoke i32 @g() to label %a unwind label %b; a: ret i32 0; b: ret i32 1",
            "does not start with a `landingpad`",
        ),
        ("%x = fadd i32 %n, %n; ret i32 %x", "`fadd` cannot take `i32`, `i32`"),
        ("%x = zext i32 %n to i8; ret i32 0", "`zext` cannot"),
        ("%x = load atomic i32, ptr %p release, align 4; ret i32 %x", "`load` cannot be release"),
        ("%x = load atomic i24, ptr %p acquire, align 4; ret i32 0", "power of two"),
        ("%x = musttail call i32 @g(); ret i32 %x", "the type and convention of its caller"),
        ("%x = musttail call i32 @f(i1 %c, i32 %n, ptr %p); ret i32 0", "followed by a `ret` of its result"),
        ("ret ptr %p", "`i32`"),
        ("br label %entry", "entry block"),
    ] {
        let error = read_body(body).expect_err(body);
        assert!(error.message().contains(message), "{body}: {error}");
    }
}

#[test]
fn odd_but_sound_bodies() {
    let invoke = format!("%x = invoke i32 @g() to label %next unwind label %pad; {PAD}");
    for body in [
        "ret i32 0; dead: %x = add i32 %x, 1; br label %dead",
        &format!("{invoke}; br label %next; next: %y = phi i32 [ %x, %entry ], [ 0, %pad ]; ret i32 %y"),
        &format!("{invoke}; ret i32 0; next: br i1 %c, label %next, label %end; end: ret i32 %x"),
    ] {
        assert_eq!(read_body(body), Ok(()), "{body}");
    }
}

/// A function that returns the sum of its parameter and one, and that sum.
fn increment(module: &Module) -> (Function, Value) {
    let signature = module.context.intern_signature(&Signature::new(Type::I32, &[Type::I32]));
    let mut function = Function::new(&module.context, signature);
    let mut builder = Builder::new(&mut function, Block::ENTRY);
    let sum = builder.apply_int(Opcode::Add, builder.params()[0], 1);
    builder.ret(Some(sum));
    (function, sum)
}

#[test]
fn mistakes_of_passes() {
    type Mistake = fn(&mut Function, Value);
    let mistakes: [(Mistake, &str); 6] = [
        (
            |function, sum| {
                let next = function.add_block();
                function.move_terminator(Block::ENTRY, next);
                Builder::new(function, Block::ENTRY).switch(sum, vec![Case { value: 4, successor: 0 }; 2], &[next]);
            },
            "the `switch` has two cases for 4",
        ),
        (|function, sum| function.set_flags(sum, Flags::EXACT), "`add` has a flag that it does not take"),
        (|function, sum| function.remove(sum), "`x` is used, but is not in the function"),
        (|function, sum| function.append(Block::ENTRY, sum), "an instruction is listed twice"),
        (
            |function, sum| _ = function.create(Node::new(Opcode::Abs, &[sum]), Type::I32),
            "a value is neither placed nor removed",
        ),
        (|function, _| function.remove_terminator(Block::ENTRY), "a block without a terminator is still in use"),
    ];
    let module = Module::default();
    for (mistake, message) in mistakes {
        let (mut function, sum) = increment(&module);
        mistake(&mut function, sum);
        let fault = verify_structure(&function).and_then(|()| verify(&module, &function)).unwrap_err();
        assert_eq!(fault.message(|part| if part == Culprit::Value(sum) { "x" } else { "?" }.into()), message);
    }
}

/// Whatever the opcode and the types, the verifier answers without a panic.
#[test]
fn any_types_get_an_answer() {
    let module = Module::default();
    let pair = module.context.struct_of(&[Type::PTR, Type::I32]);
    let types = [Type::VOID, Type::I1, Type::I64, Type::PTR, Type::F32, Type::I32.vector(2), pair];
    let mut accepted = 0;
    for &opcode in Opcode::ALL.iter().filter(|opcode| opcode.is_instruction() && !opcode.is_terminator()) {
        let (Shape::Int(count) | Shape::Float(count) | Shape::Fixed(count)) = opcode.shape() else {
            continue;
        };
        for choice in 0..types.len().pow(u32::from(count) + 1) {
            let ty = |position: u32| types[choice / types.len().pow(position) % types.len()];
            let (mut function, _) = increment(&module);
            let operands: Vec<_> = (1..=count).map(|position| function.poison(ty(position.into()))).collect();
            Builder::new(&mut function, Block::ENTRY).push(Node::new(opcode, &operands), ty(0));
            let is_sound = verify(&module, &function).is_ok();
            assert!(!is_sound || operands.iter().all(|&operand| function.ty(operand) != Type::VOID), "{opcode:?}");
            accepted += usize::from(is_sound);
        }
    }
    assert!(accepted > 100);
}
