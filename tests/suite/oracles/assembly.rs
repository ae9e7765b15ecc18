//! Our assembler against `llvm-mc-22`, and inline assembly as clang writes it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::process::Command;

use hardie::ir::{IdVec, Module};
use hardie::{Level, Options};
use hardie_mir::Op;

use super::run;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/assembly");
const WRITTEN_FORMS: &str = include_str!("../../../emit/src/assembler/forms.rows");

/// Lists of operands in Intel's order. `mN` is memory of N bytes.
const GENERAL: &str = "; al; ah; r9b; cx; ax; ecx; r13d; rsi; r12; m1; m2; m4; m8; m10; m16; 1; 3; -200; 100000; \
    al,5; sil,-1; ax,300; cx,1; eax,100000; r8d,-2; ecx,0xffffffff; rax,1000; r15,0xffffffff; rdx,0x123456789a; \
    m1,200; m2,-3; m4,1; m4,70000; m8,-129; bl,ch; dil,r9b; cx,dx; ecx,r10d; rsi,r11; rax,rbx; dl,cl; r9,cl; m4,cl; \
    cx,bl; ecx,ah; ecx,dx; rcx,sil; rcx,dx; rcx,edx; bl,m1; cx,m1; cx,m2; ecx,m1; ecx,m2; ecx,m4; r9,m1; r9,m4; r9,m8; \
    m1,bh; m2,cx; m4,r9d; m8,rcx; cx,dx,5; ecx,edx,500; r9,m8,7; m4,ecx,7; r9,rdx,cl; m2,dx,cl; ecx,edx,r9d; rcx,r9,m8; \
    rcx,m8,r9; al,dx; eax,dx; dx,al; dx,ax; 5,al; 5,eax; eax,fs; ds,eax; m2,gs; es,m2; rax,cr3; cr8,rcx; dr7,rdx; \
    ax,dx; al,source; al,target; target,al; target,source; source,target; st(3); st,st(2); st(2),st";
const VECTOR: &str = "; m4; xmm1,xmm9; xmm10,xmm2; ymm1,ymm9; ymm1,xmm2; xmm1,ymm2; xmm1,m1; xmm1,m2; xmm1,m4; xmm9,m8; \
    xmm1,m16; xmm1,m32; ymm1,m4; ymm1,m8; ymm1,m16; ymm9,m32; m4,xmm1; m8,xmm1; m16,xmm9; m32,ymm1; xmm1,ecx; xmm1,r9; \
    ecx,xmm1; r9,xmm1; ecx,ymm1; ecx,m4; r9,m8; xmm9,3; xmm1,xmm2,3; xmm1,m4,3; xmm1,m8,3; xmm1,m16,3; ymm1,ymm9,3; \
    xmm1,ymm2,1; m16,ymm2,1; xmm1,ecx,1; xmm1,r9,1; ecx,xmm1,1; m2,xmm1,1; xmm1,xmm2,xmm0; xmm1,xmm9,m16; xmm1,xmm2,m4; \
    xmm1,xmm2,m8; xmm1,xmm2,r9; ymm1,ymm2,ymm3; ymm1,ymm2,xmm3; ymm1,ymm9,m32; m32,ymm1,ymm2; xmm1,xmm2,xmm3,1; \
    ymm1,ymm2,m32,1; ymm1,ymm2,xmm3,1; xmm1,xmm2,ecx,1; xmm1,xmm2,m16,xmm9; ymm1,ymm2,ymm3,ymm4; \
    xmm1,xmm2,xmm9,xmm4; xmm1,xmm2,m4,xmm9; xmm1,xmm2,m8,xmm9; xmm1,xmm2,xmm9,m4; xmm1,xmm2,xmm9,m8";
/// Spellings that no row has.
const OTHER_NAMES: &str =
    "setnz setc setnae cmovz cmovnbe cmovl cmovll cmovaq cmovgew finit fstsw fstcw movsd cmpsd stosd";
const OTHER_VECTOR_NAMES: &str = "cmpltps cmpordsd vcmpgt_oqpd vcmpneqss pclmulhqlqdq vpclmullqhqdq vcvtpd2ps";

fn operand(word: &str, intel: bool) -> String {
    let sizes =
        [("m1", "byte"), ("m2", "word"), ("m4", "dword"), ("m8", "qword"), ("m10", "tbyte"), ("m16", "xmmword")];
    match (sizes.into_iter().chain([("m32", "ymmword")]).find(|size| size.0 == word), intel) {
        (Some((_, size)), true) => format!("{size} ptr [rbx + 4*rcx - 8]"),
        (Some(_), false) => "-8(%rbx,%rcx,4)".into(),
        (None, _) if let Some(place) = ["source", "target"].iter().position(|known| *known == word) => {
            [["(%rsi)", "%es:(%rdi)"], ["byte ptr [rsi]", "byte ptr es:[rdi]"]][usize::from(intel)][place].into()
        }
        (None, true) => word.into(),
        (None, false) => format!("{}{word}", if word.starts_with(char::is_alphabetic) { '%' } else { '$' }),
    }
}

/// Every mnemonic with every list of operands, most of which make no sense.
fn candidates(intel: bool) -> BTreeSet<String> {
    let rows = Op::ALL.iter().map(|op| op.row()).filter(|row| row.encoding.is_some() && !row.mnemonic.contains(' '));
    let is_vector = |row: &hardie_mir::Row| row.operands().iter().any(|own| own.class == hardie_mir::Class::Vector);
    let selected = rows.map(|row| (row.mnemonic.trim_end_matches('*'), row.has_widths(), is_vector(row)));
    let lines = WRITTEN_FORMS.lines().filter(|line| !line.starts_with("//"));
    let written = lines.flat_map(|line| {
        let has_widths = line.split('|').nth(1).is_some_and(|widths| !widths.trim().is_empty());
        line.split(['|', '='])
            .next()
            .unwrap()
            .split_whitespace()
            .map(move |name| (name, has_widths, name == "movd" || name.starts_with("vf")))
    });
    let others = [(OTHER_NAMES, false), (OTHER_VECTOR_NAMES, true)];
    let others =
        others.into_iter().flat_map(|(names, is_vector)| names.split(' ').map(move |name| (name, false, is_vector)));
    let mut lines = BTreeSet::new();
    for (name, has_widths, is_vector) in selected.chain(written).chain(others).collect::<BTreeSet<_>>() {
        for suffix in &["", "b", "w", "l", "q"][..if has_widths && !intel { 5 } else { 1 }] {
            for list in if is_vector { VECTOR } else { GENERAL }.split(';') {
                let words = list.trim().split_terminator(',');
                let mut operands: Vec<String> = words.map(|word| operand(word, intel)).collect();
                if !intel {
                    operands.reverse();
                }
                lines.insert(format!("{name}{suffix} {}", operands.join(", ")));
            }
        }
    }
    lines
}

fn assemble(text: String) -> Option<Vec<u8>> {
    let (mut module, mut pieces) = (Module { assembly: text, ..Module::default() }, Vec::new());
    hardie_emit::link_assembly(&mut module, &mut IdVec::default(), &mut pieces).ok()?;
    Some(pieces[0].1.instructions().into())
}

/// The bytes of each line that `llvm-mc` accepts, by its position.
fn reference(syntax: &str, lines: &BTreeSet<String>) -> HashMap<usize, Vec<u8>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let labelled: String = lines.iter().enumerate().map(|(index, line)| format!("line{index}: {line}\n")).collect();
    fs::write(&file, format!("{syntax}\n{labelled}")).unwrap();
    let mut command = Command::new("llvm-mc-22");
    let output = command.arg("--show-encoding").arg(file.path()).stderr(std::process::Stdio::null()).output().unwrap();
    let (mut encodings, mut index) = (HashMap::<usize, Vec<u8>>::new(), 0);
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        if let Some(number) = line.strip_prefix("line").and_then(|rest| rest.strip_suffix(':')) {
            index = number.parse().unwrap();
        } else if let Some((_, list)) = line.split_once("encoding: [") {
            let bytes =
                list.trim_end_matches(']').split(',').map(|byte| u8::from_str_radix(byte.trim_start_matches("0x"), 16));
            encodings.entry(index).or_default().extend(bytes.map(Result::unwrap_or_default));
        }
    }
    encodings
}

#[test]
fn instructions_have_the_bytes_that_llvm_gives_them() {
    let mut faults = Vec::new();
    for syntax in [".att_syntax", ".intel_syntax noprefix"] {
        let lines = candidates(syntax != ".att_syntax");
        let expected = reference(syntax, &lines);
        let (mut agreed, mut refused, mut known) = (0, BTreeSet::new(), BTreeSet::new());
        for (index, line) in lines.iter().enumerate() {
            // In Intel's syntax, LLVM takes `iret` for the one of 16 bits, and gives `xlat` an operand that it ignores.
            let Some(expected) = expected.get(&index).filter(|_| line != "iret " && !line.starts_with("xlat ")) else {
                continue;
            };
            let mnemonic = line.split(' ').next();
            match assemble(format!("{syntax}\n{line}")) {
                Some(bytes) if bytes == *expected => {
                    agreed += 1;
                    known.insert(mnemonic);
                }
                Some(bytes) => faults.push(format!("{line}: {bytes:02x?}, not {expected:02x?}")),
                None => _ = refused.insert(mnemonic),
            }
        }
        faults.extend(refused.difference(&known).map(|mnemonic| format!("{mnemonic:?} is refused with all operands")));
        // The rest is mostly numbers that LLVM cuts short, and operands that it ignores.
        assert!(agreed > 3000 && agreed * 10 > expected.len() * 8, "{agreed} of {} lines agree", expected.len());
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn directives_link_to_what_llvm_makes_of_them() {
    let (folder, source) = (tempfile::tempdir().unwrap(), format!("{SOURCES}/directives.s"));
    let folder = folder.path();
    let module = Module { assembly: fs::read_to_string(&source).unwrap(), ..Module::default() };
    let output = hardie::compile_module(module, &IdVec::default(), &Options::at(Level::O0)).unwrap();
    fs::write(folder.join("ours.o"), output.bytes).unwrap();
    run(folder, "llvm-mc-22", &["-filetype=obj", "-mattr=-fast-15bytenop", &source, "-o", "theirs.o"]);
    let [ours, theirs] = ["ours.o", "theirs.o"].map(|object| {
        run(folder, "ld", &["--no-relax", "-z", "noexecstack", object, "-o", "linked"]);
        let sections = [".text", ".text.cold", ".rodata", ".data", ".tdata", ".note.example", "table"]
            .map(|name| format!("-j{name}"));
        let arguments: Vec<&str> = sections.iter().map(String::as_str).chain(["-s", "linked"]).collect();
        let frames = run(folder, "llvm-dwarfdump-22", &["--eh-frame", "linked"]);
        let rows = frames.lines().filter(|line| line.starts_with("  0x")).collect::<Vec<_>>().join("\n");
        // We list no local symbol that is a mere number.
        let symbols = run(folder, "llvm-nm-22", &["-f", "sysv", "linked"]);
        let symbols: String = symbols.split_inclusive('\n').filter(|line| !line.contains("*ABS*")).collect();
        run(folder, "llvm-objdump-22", &arguments) + &symbols + &rows
    });
    assert!(ours.contains("CFA=RSP+16") && ours.contains("greeting"), "{ours}");
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.len(), theirs.len());
}

#[test]
fn statements_of_c_run_in_every_way() {
    let (folder, source) = (tempfile::tempdir().unwrap(), format!("{SOURCES}/statements.c"));
    let (folder, hardie) = (folder.path(), env!("CARGO_BIN_EXE_hardie"));
    let front_end = ["-O2", "-Xclang", "-disable-llvm-passes", "-emit-llvm", &source];
    run(folder, "clang-22", &[&front_end[..], &["-S", "-o", "input.ll"]].concat());
    run(folder, "clang-22", &[&front_end[..], &["-c", "-o", "input.bc"]].concat());
    for (input, level) in [("input.ll", "-O0"), ("input.ll", "-O2"), ("input.bc", "-O2")] {
        assert_eq!(run(folder, hardie, &["run", level, input]), "hello\n");
        for (kind, output, linker) in [("obj", "out.o", "cc"), ("asm", "out.s", "cc"), ("llvm", "out.ll", "clang-22")] {
            run(folder, hardie, &[level, "--verify-each", "--emit", kind, input, "-o", output]);
            run(folder, linker, &[output, "-o", "program"]);
            assert_eq!(run(folder, "./program", &[]), "hello\n", "{input} {level} {kind}");
        }
    }
}
