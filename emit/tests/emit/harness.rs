//! A module of one function, and the ways to emit it.

use std::process::Command;

use hardie_emit::{Code, Emitter, Options, write_assembly, write_object};
use hardie_ir::{FunctionInfo, Global, GlobalData, GlobalKind, IdVec, Module, Signature, TlsModel, Type, Variable};
use hardie_mir::{Block, BlockData, Function, Inst, Op, Reg, Span, Width};
use iced_x86::{Decoder, DecoderOptions, Instruction};

pub const SUBJECT: Global = Global(0);
pub const CALLEE: Global = Global(1);
pub const FIND_THREAD_LOCAL: Global = Global(2);
pub const VARIABLE: Global = Global(3);
pub const THREAD_LOCAL: Global = Global(4);

pub struct Subject {
    pub module: Module,
    pub function: Function,
    pub options: Options,
    /// The globals that are not live.
    pub dead: Vec<Global>,
}

impl Subject {
    pub fn new(optimize: bool) -> Subject {
        let mut module = Module::default();
        let signature = module.context.intern_signature(&Signature::new(Type::VOID, &[]));
        for (name, defined) in [("subject", true), ("callee", false), ("__tls_get_addr", false)] {
            module.globals.add(GlobalData::new(name, GlobalKind::Function(FunctionInfo::new(signature, defined))));
        }
        let variable = |name| GlobalData::new(name, GlobalKind::Variable(Variable::default()));
        module.globals.add(variable("variable"));
        module.globals.add(GlobalData { tls: Some(TlsModel::GeneralDynamic), ..variable("thread_local") });
        let options =
            Options { optimize, function_sections: false, data_sections: false, tls_get_addr: FIND_THREAD_LOCAL };
        Subject { module, function: Function::default(), options, dead: Vec::new() }
    }

    /// A function that runs `insts` and returns.
    pub fn straight(insts: &[Inst]) -> Subject {
        let mut subject = Subject::new(false);
        subject.add_block(&[insts, &[Inst::bare(Op::Return)]].concat(), &[], 1.0);
        subject
    }

    pub fn add_block(&mut self, insts: &[Inst], successors: &[u32], frequency: f32) -> Block {
        let function = &mut self.function;
        let data = BlockData {
            insts: Span::new(function.insts.len(), function.insts.len() + insts.len()),
            successors: Span::new(function.edges.len(), function.edges.len() + successors.len()),
            frequency,
            ..BlockData::default()
        };
        function.insts.extend_from_slice(insts);
        function.edges.extend(successors.iter().copied().map(Block));
        function.blocks.add(data)
    }

    pub fn code(&self) -> Code {
        Emitter::default().encode(&self.module, SUBJECT, &self.function, &self.options)
    }

    pub fn live(&self) -> IdVec<Global, bool> {
        self.module.globals.ids().map(|global| !self.dead.contains(&global)).collect()
    }

    pub fn object(&self) -> Vec<u8> {
        write_object(&self.module, &self.live(), &[(SUBJECT, self.code())], &self.options).unwrap()
    }

    /// The object that GNU `as` makes of its text.
    pub fn assembled(&self) -> Vec<u8> {
        let text = Emitter::default().assembly(&self.module, SUBJECT, &self.function, &self.options);
        let text = write_assembly(&self.module, &self.live(), &[(SUBJECT, text)], &self.options).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("text.s"), text).unwrap();
        let run = Command::new("as").args(["--fatal-warnings", "text.s"]).current_dir(&folder).output().unwrap();
        assert!(run.status.success(), "{:.2000}", String::from_utf8_lossy(&run.stderr));
        std::fs::read(folder.path().join("a.out")).unwrap()
    }
}

pub fn decode(bytes: &[u8]) -> Vec<Instruction> {
    Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().collect()
}

/// `cltd`, to fill blocks with.
pub fn one_byte() -> Inst {
    Inst::new(Op::Cdq, Width::Quad, &[Reg::RDX, Reg::RAX])
}
