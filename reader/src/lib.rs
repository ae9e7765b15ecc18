//! Reads LLVM IR into the IR of hardie.
//!
//! [`read`] takes in a module's symbols and data, and only finds its bodies. Each body is decoded and verified when it
//! is asked for, on the thread that asks.
//!
//! `text` and `bitcode` know only syntax. What a construct means, and whether it is supported, is decided in `translate`.

mod bitcode;
mod limits;
mod pool;
mod render;
mod text;
mod translate;

use hardie_ir::{Bodies, Error, Function, Global, Module};

pub use render::render;

type Result<T> = std::result::Result<T, Error>;

/// What the command line says about the target.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Replaces the module's triple, like `-mtriple`.
    pub triple: Option<String>,
    /// The CPU of the functions that name none, like `-mcpu`.
    pub cpu: Option<String>,
    /// Changes to every function's features, such as `+avx2,-bmi`, like `-mattr`.
    pub features: Option<String>,
}

/// The bodies of a module that has been [`read`].
pub struct Reader<'a>(Format<'a>);

enum Format<'a> {
    Text(Box<text::Reader<'a>>),
    Bitcode(Box<bitcode::Reader<'a>>),
}

/// Reads all of a module but its bodies. `input` is text or bitcode.
pub fn read<'a>(input: &'a [u8], options: &Options) -> Result<(Module, Reader<'a>)> {
    limits::INPUT.check(input.len() as u64)?;
    let (module, format) = if bitcode::is_bitcode(input) {
        bitcode::read(input, options).map(|(module, reader)| (module, Format::Bitcode(reader.into())))?
    } else {
        text::read(input, options).map(|(module, reader)| (module, Format::Text(reader.into())))?
    };
    hardie_ir::verify_module(&module)?;
    Ok((module, Reader(format)))
}

impl Bodies for Reader<'_> {
    fn load(&self, module: &Module, global: Global) -> Result<Function> {
        let body = match &self.0 {
            Format::Text(reader) => reader.load(module, global),
            Format::Bitcode(reader) => reader.load(module, global),
        };
        body.map_err(|error| error.in_function(&module.globals[global].name))
    }

    fn size(&self, global: Global) -> usize {
        match &self.0 {
            Format::Text(reader) => reader.size(global),
            Format::Bitcode(reader) => reader.size(global),
        }
    }
}
