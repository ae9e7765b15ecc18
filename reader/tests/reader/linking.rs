//! Several inputs as one module.

use hardie_ir::debug::Key;
use hardie_ir::{Bodies, Linkage, UnnamedAddress, Visibility};
use hardie_reader::{Options, link};

use crate::{EVERYTHING_BITCODE, Loaded, load, load_bodies};

fn try_linked(inputs: &[&str]) -> Result<Loaded, hardie_ir::Error> {
    let inputs: Vec<&[u8]> = inputs.iter().map(|input| input.as_bytes()).collect();
    load_bodies(link(&inputs, &Options::default())?)
}

#[track_caller]
fn linked(inputs: &[&str]) -> Loaded {
    try_linked(inputs).unwrap()
}

fn returning(header: &str, name: &str, trailer: &str, number: u32) -> String {
    format!("define {header} i32 @{name}() {trailer} {{\n  ret i32 {number}\n}}\n")
}

fn calling(name: &str, callee: &str) -> String {
    format!("define i32 @{name}() {{\n  %r = call i32 @{callee}()\n  ret i32 %r\n}}\n")
}

#[test]
fn the_strongest_definition_wins_and_then_the_first() {
    let ascending = ["available_externally", "linkonce_odr", "weak", "external"];
    for (first_rank, first) in ascending.into_iter().enumerate() {
        for (second_rank, second) in ascending.into_iter().enumerate().filter(|&(rank, _)| rank + first_rank < 6) {
            let inputs =
                [returning(first, "f", "", 1) + &calling("a", "f"), returning(second, "f", "", 2) + &calling("b", "f")];
            let whole = linked(&[&inputs[0], &inputs[1]]);
            let expected = if second_rank > first_rank { 2 } else { 1 };
            assert_eq!([whole.call("a", &[]), whole.call("b", &[])], [expected; 2], "{first} and {second}");
        }
    }
}

#[test]
fn conflicts_name_the_symbol_and_the_input() {
    let offset = |number| {
        format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"stack-protector-guard-offset\", i32 {number}}}")
    };
    let local = "@x = internal global i32 0\n";
    let inline = "define void @f() {\n  call void asm \"incl x(%rip)\", \"\"()\n  ret void\n}";
    for (first, second, message) in [
        (
            "source_filename = \"a.c\"\n@x = global i8 1",
            "@x = global i8 1",
            "`@x` is already defined in the module `a.c`",
        ),
        ("@x = thread_local global i8 1", "@x = external global i8", "`@x` is thread-local in only one"),
        ("", "target datalayout = \"e-i64:64\"", "aligns `i128` otherwise"),
        (&offset(8), &offset(16), "`stack-protector-guard-offset` differs"),
        ("@x = global i8 1", &format!("module asm \".quad x\"\n{local}"), "assembly that names a local `@x`"),
        ("@x = global i8 1", &format!("{local}{inline}"), "assembly that names a local `@x`"),
        ("", "define i32 @f() {\n  ret i32 %missing\n}", "`%missing`"),
    ] {
        let error = try_linked(&[first, second]).err().expect(message);
        assert!(error.message().contains(message), "{error}");
        assert_eq!(error.input(), Some(1), "{error}");
    }
}

#[test]
fn local_symbols_stay_apart() {
    let unit = |name, number| returning("internal", "f", "", number) + &calling(name, "f");
    let exported = returning("", "f", "", 3) + &returning("", "f.1", "", 4);
    let whole = linked(&[&unit("a", 1), &unit("b", 2), &exported]);
    assert_eq!(["a", "b", "f", "f.1"].map(|name| whole.call(name, &[])), [1, 2, 3, 4]);
}

#[test]
fn data_refers_across_inputs_whatever_their_types() {
    let user = "%T = type { i32 }\n@table = external global %T\ndeclare void @own()
define i64 @f() {
  %pair = extractvalue { ptr, ptr } { ptr @own, ptr @table }, 1
  %field = getelementptr { i8, ptr }, ptr %pair, i32 0, i32 1
  %cell = load ptr, ptr %field
  %r = load i64, ptr %cell
  ret i64 %r
}";
    let owner = "%T = type { i8, ptr }\n@own = global i64 42\n@table = global %T { i8 1, ptr @own }";
    assert_eq!(linked(&[user, owner]).call("f", &[]), 42);
    assert_eq!(linked(&[owner, user]).call("f", &[]), 42);
}

#[test]
fn properties_are_merged() {
    let whole = linked(&[
        "@c = common global i8 0, align 32\n@h = external hidden global i8\n@u = unnamed_addr constant i8 1
         @w = extern_weak global i8\n@k = external constant i8\n@kept = linkonce global i8 0",
        "@c = common global i64 0, align 8\n@h = global i8 1\n@u = external constant i8\n@w = external global i8
         @k = external global i8\n@kept = external global i8\n@llvm.used = appending global [1 x ptr] [ptr @kept]",
    ]);
    let data = |name| &whole.module.globals[whole.global(name)];
    assert_eq!((data("c").variable().unwrap().size, data("c").align), (8, hardie_ir::Align::of(32)));
    assert_eq!((data("h").visibility, data("h").is_defined()), (Visibility::Hidden, true));
    assert_eq!(data("u").unnamed_address, UnnamedAddress::No);
    assert_eq!(data("w").linkage, Linkage::External);
    assert!(!data("k").variable().unwrap().constant);
    assert!(data("kept").retained);
}

#[test]
fn a_comdat_is_taken_whole_and_its_constructor_runs_once() {
    let unit = |linkage, number, more: &str| {
        format!(
            "$v = comdat any\n@v = {linkage} global i32 {number}, comdat\n@name = {linkage} alias i32, ptr @v
             @llvm.global_ctors = appending global [2 x {{ i32, ptr, ptr }}]
               [{{ i32, ptr, ptr }} {{ i32 1, ptr @init, ptr @v }}, {{ i32, ptr, ptr }} {{ i32 2, ptr @own, ptr null }}]
{}{}{more}",
            returning("internal", "init", "comdat($v)", number),
            returning("internal", "own", "", number)
        )
    };
    let whole =
        linked(&[&unit("linkonce_odr", 1, ""), &unit("weak_odr", 2, &returning("weak_odr", "extra", "comdat($v)", 2))]);
    let data = |name| &whole.module.globals[whole.global(name)];
    assert_eq!(data("v").variable().unwrap().initializer.as_ref().unwrap().bytes, [1]);
    assert_eq!([data("v").linkage, data("name").linkage], [Linkage::WeakOdr; 2]);
    assert!(!data("extra").is_defined());
    let constructors = whole.module.constructors.iter().map(|entry| &whole.module.globals[entry.function].name);
    assert_eq!(constructors.collect::<Vec<_>>(), ["init", "own", "own.2"]);
}

#[test]
fn an_alias_keeps_the_definition_that_lost_its_symbol() {
    let weak =
        returning("weak", "f", "", 1) + "@old = alias i32 (), ptr @f\n" + &calling("a", "old") + &calling("b", "f");
    let whole = linked(&[&weak, &returning("", "f", "", 2)]);
    assert_eq!([whole.call("a", &[]), whole.call("b", &[])], [1, 2]);
}

#[test]
fn labels_follow_their_function() {
    let unit = |linkage, number| {
        format!(
            "@target = internal global ptr blockaddress(@f, %there)\ndefine {linkage} i32 @f() {{
  %to = load ptr, ptr @target\n  indirectbr ptr %to, [label %there]\nthere:\n  ret i32 {number}\n}}"
        )
    };
    assert_eq!(linked(&[&unit("weak", 1), &unit("", 2)]).call("f", &[]), 2);
}

#[test]
fn module_flags_and_assembly_are_merged() {
    let flags = |names: [&str; 2]| {
        format!(
            "!llvm.module.flags = !{{!0, !1}}\n!0 = !{{i32 8, !{:?}, i32 1}}\n!1 = !{{i32 8, !{:?}, i32 1}}\n",
            names[0], names[1]
        )
    };
    let first = flags(["cf-protection-branch", "cf-protection-return"]) + "module asm \".quad named\"";
    let second = flags(["cf-protection-branch", "PIE Level"]) + "module asm \"nop\"\n@named = linkonce global i8 0";
    let whole = linked(&[&first, &second]);
    let module = &whole.module;
    assert!(module.hardening.tracks_branches && !module.hardening.shadow_stack && module.target.executable);
    assert!(module.assembly.starts_with(".quad named\n") && module.assembly.ends_with("\nnop\n"));
    assert!(module.globals[whole.global("named")].used);
}

#[test]
fn bodies_are_read_only_when_asked_for() {
    let (broken, sound) = ("define weak i32 @f() {\n  nonsense\n}", returning("", "f", "", 1));
    let (module, bodies) = link(&[broken.as_bytes(), sound.as_bytes()], &Options::default()).unwrap();
    assert!(bodies.load(&module, module.globals.ids().next().unwrap()).is_ok());
}

#[test]
fn an_empty_input_changes_nothing() {
    let whole = load_bodies(link(&[EVERYTHING_BITCODE, b""], &Options::default()).unwrap()).unwrap();
    let body = |text: String| {
        text.lines().filter(|line| !line.starts_with("module asm")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(body(whole.printed()), body(load(EVERYTHING_BITCODE).printed()));
}

#[test]
fn each_input_keeps_its_alias_scopes_and_debug_information() {
    let unit = |name: &str| {
        format!(
            r#"@{name}.cell = internal global i32 0, !dbg !8
define void @{name}() !dbg !5 {{
  call void @llvm.experimental.noalias.scope.decl(metadata !0)
  store i32 1, ptr @{name}.cell, !alias.scope !0, !dbg !6
  ret void, !dbg !6
}}
declare void @llvm.experimental.noalias.scope.decl(metadata)
!llvm.dbg.cu = !{{!3}}
!llvm.module.flags = !{{!7}}
!0 = !{{!1}}
!1 = distinct !{{!1, !2}}
!2 = distinct !{{!2}}
!3 = distinct !DICompileUnit(language: DW_LANG_C11, file: !4, emissionKind: FullDebug, globals: !{{!8}})
!4 = !DIFile(filename: "{name}.c", directory: "/")
!5 = distinct !DISubprogram(name: "{name}", file: !4, line: 1, spFlags: DISPFlagDefinition, unit: !3)
!6 = !DILocation(line: 2, scope: !5)
!7 = !{{i32 2, !"Debug Info Version", i32 3}}
!8 = !DIGlobalVariableExpression(var: !9, expr: !DIExpression())
!9 = distinct !DIGlobalVariable(name: "cell", scope: !3, file: !4, isLocal: true, isDefinition: true)"#
        )
    };
    let whole = linked(&[&unit("a"), &unit("b")]);
    let module = &whole.module;
    for name in ["a", "b"] {
        let subprogram = whole.bodies[whole.global(name)].as_ref().unwrap().source.subprogram;
        assert_eq!(module.context.metadata.get(subprogram).text(Key::Name), name.as_bytes());
    }
    let described = module.debug.variables.iter().map(|&(global, _)| &module.globals[global].name);
    assert_eq!(described.collect::<Vec<_>>(), ["a.cell", "b.cell"]);
    assert_eq!((module.debug.units.len(), whole.printed().matches("!alias.scope").count()), (2, 2));
}
