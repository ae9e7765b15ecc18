//! The last stage of hardie: from allocated machine IR to ELF objects, assembly text or an image in memory.
//!
//! All that concerns one function is done by an [`Emitter`], on whichever thread compiled it:
//!
//! | Module | Job |
//! |---|---|
//! | `layout` | Orders the blocks and chooses the jumps |
//! | `encode`, `relax` | The bytes of one instruction, and the sizes of jumps |
//! | `frame`, `exceptions` | The unwind entry and the exception table |
//! | `debug::function` | Its lines, its scopes and the places of its variables |
//! | `code`, `text::function` | Put those together, as [`Code`] or as [`Text`] |
//!
//! What is left for the whole module is serial, and little more than copying:
//!
//! | Module | Job |
//! |---|---|
//! | `assembler` | Reads inline and module assembly, and joins it with the compiled code |
//! | `section`, `symbol`, `plan` | Which section holds what, and what the linker is told of each name |
//! | `debug::module` | The sections of DWARF |
//! | `contents` | Offsets, bytes and relocations of those sections |
//! | `elf`, `text::module`, `image` | The output |

mod assembler;
mod code;
mod contents;
mod debug;
mod elf;
mod encode;
mod exceptions;
mod frame;
mod image;
mod layout;
mod leb128;
mod plan;
mod relax;
mod relocation;
mod section;
mod symbol;
mod text;

use hardie_ir::{Global, Module};
use hardie_mir::{Function, Inst, Op, Reg};

pub use assembler::link_assembly;
pub use code::Code;
pub use elf::write_object;
pub use image::{Host, Image, Linked, Placed, ThreadTemplate, prepare_for_loading};
pub use text::{Text, write_assembly};

/// How code and data are emitted.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether blocks are reordered, duplicated and aligned.
    pub optimize: bool,
    /// Whether each function gets a section of its own.
    pub function_sections: bool,
    /// Whether each variable gets a section of its own.
    pub data_sections: bool,
    /// The module's declaration of `__tls_get_addr`. Only the dynamic thread-local sequences use it.
    pub tls_get_addr: Global,
}

/// Emits functions. It holds only scratch memory, so keep one for each thread.
#[derive(Default)]
pub struct Emitter {
    layout: layout::Layout,
    encoder: code::Encoder,
}

impl Emitter {
    /// The machine code of `global`, whose registers are allocated and whose frame is laid out.
    pub fn encode(&mut self, module: &Module, global: Global, function: &Function, options: &Options) -> Code {
        let job = Job { module, global, function, options };
        self.layout.arrange(job);
        self.encoder.encode_function(job, &self.layout)
    }

    /// The same code as [`Emitter::encode`] gives, as assembly.
    pub fn assembly(&mut self, module: &Module, global: Global, function: &Function, options: &Options) -> Text {
        let job = Job { module, global, function, options };
        self.layout.arrange(job);
        Text::new(job, &self.layout)
    }
}

/// The function that is being emitted.
#[derive(Clone, Copy)]
struct Job<'a> {
    module: &'a Module,
    global: Global,
    function: &'a Function,
    options: &'a Options,
}

impl<'a> Job<'a> {
    fn info(self) -> &'a hardie_ir::FunctionInfo {
        self.module.globals[self.global].function().expect("only a function has code")
    }

    fn attributes(self) -> hardie_ir::Attributes {
        self.module.context.signature(self.info().signature).attributes
    }

    /// Whether the call or jump `inst` needs the prefix that lets it lead to code without `endbr64`.
    fn is_untracked(self, inst: &Inst) -> bool {
        self.module.hardening.tracks_branches
            && match inst.op {
                Op::JumpIndirect => inst.immediate != 0,
                Op::Call | Op::Invoke | Op::TailCall => {
                    inst.regs[0] != Reg::NONE && self.function.sites[inst.immediate as usize].untracked
                }
                _ => false,
            }
    }

    /// Whether an `endbr64` must follow `call`.
    fn is_jumped_back_to(self, call: &Inst) -> bool {
        self.module.hardening.tracks_branches && self.function.sites[call.immediate as usize].returns_twice
    }

    fn has_debug_info(self) -> bool {
        self.function.debug.source.is_present()
    }

    fn prefers_small_code(self) -> bool {
        self.attributes().intersects(hardie_ir::Attributes::OPT_SIZE | hardie_ir::Attributes::MIN_SIZE)
    }
}
