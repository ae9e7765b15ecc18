//! Reads LLVM IR into the IR of hardie.
//!
//! [`read`] takes in a module's symbols and data, and only finds its bodies. Each body is decoded and verified when it
//! is asked for, on the thread that asks.
//!
//! `text` and `bitcode` know only syntax. What a construct means, and whether it is supported, is decided in `translate`.

mod bitcode;
mod limits;
mod link;
mod pool;
mod render;
mod text;
mod translate;

use std::sync::Arc;

use hardie_ir::{Bodies, Context, Error, Function, Global, Module, TypeMember};

pub use bitcode::is_bitcode;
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
    Linked(link::Linked<'a>),
}

/// Reads all of a module but its bodies. `input` is text or bitcode.
pub fn read<'a>(input: &'a [u8], options: &Options) -> Result<(Module, Reader<'a>)> {
    read_sharing(input, options, None)
}

/// Reads several inputs as one module, by the rules of LLVM's linker. An error names its [input](Error::input).
pub fn link<'a>(inputs: &[&'a [u8]], options: &Options) -> Result<(Module, Reader<'a>)> {
    match inputs {
        [only] => read(only, options),
        _ => link::link(inputs, options).map(|(module, linked)| (module, Reader(Format::Linked(linked)))),
    }
}

fn read_sharing<'a>(input: &'a [u8], options: &Options, shared: Option<&Arc<Context>>) -> Result<(Module, Reader<'a>)> {
    limits::INPUT.check(input.len() as u64)?;
    let (module, format) = if bitcode::is_bitcode(input) {
        bitcode::read(input, options, shared).map(|(module, reader)| (module, Format::Bitcode(reader.into())))?
    } else {
        text::read(input, options, shared).map(|(module, reader)| (module, Format::Text(reader.into())))?
    };
    hardie_ir::verify_module(&module)?;
    Ok((module, Reader(format)))
}

impl Bodies for Reader<'_> {
    fn load(&self, module: &Module, global: Global) -> Result<Function> {
        let body = match &self.0 {
            Format::Text(reader) => reader.load(module, global),
            Format::Bitcode(reader) => reader.load(module, global),
            Format::Linked(reader) => reader.load(module, global),
        };
        body.map_err(|error| error.in_function(&module.globals[global].name))
    }

    fn types(&self, module: &Module, global: Global) -> Result<Vec<TypeMember>> {
        match &self.0 {
            Format::Text(_) => Ok(Vec::new()),
            Format::Bitcode(reader) => reader.types(module, global),
            Format::Linked(reader) => reader.types(global),
        }
    }

    fn size(&self, global: Global) -> usize {
        match &self.0 {
            Format::Text(reader) => reader.size(global),
            Format::Bitcode(reader) => reader.size(global),
            Format::Linked(reader) => reader.size(global),
        }
    }
}
