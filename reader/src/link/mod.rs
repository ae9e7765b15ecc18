//! Several inputs as one module.
//!
//! Each input is read as a module of its own, and all share one [`Context`], so types and signatures need no mapping.
//! Only symbols and data are merged. A body is still decoded when it is asked for, against its own module, and then
//! gets the numbers that its globals have in the whole.

mod merge;
mod resolve;

use std::sync::Arc;

use bstr::BString;
use hardie_ir::assembly::{AssemblyId, visit_names};
use hardie_ir::{Bodies, Context, Error, Function, Global, IdVec, Module, Opcode, TypeMember};
use hashbrown::HashSet;
use rayon::prelude::*;

use crate::translate::current_signature;
use crate::{Options, Reader, Result, read_sharing};

/// One input.
struct Part<'a> {
    /// Its initializers have moved to the whole.
    module: Module,
    reader: Reader<'a>,
    /// What each of its globals refers to in the whole.
    symbols: IdVec<Global, Global>,
    /// The names that its local symbols had to give up, and that assembly could have used.
    lost_names: HashSet<BString>,
}

/// A global of one input.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Origin {
    part: usize,
    global: Global,
}

pub struct Linked<'a> {
    parts: Vec<Part<'a>>,
    origins: IdVec<Global, Origin>,
}

pub fn link<'a>(inputs: &[&'a [u8]], options: &Options) -> Result<(Module, Linked<'a>)> {
    let read = |index: usize, shared: Option<&Arc<Context>>| {
        let (module, reader) = read_sharing(inputs[index], options, shared).map_err(|error| error.in_input(index))?;
        Ok(Part { module, reader, symbols: IdVec::default(), lost_names: HashSet::new() })
    };
    let first = if inputs.is_empty() { return Err(Error::new("there is no input")) } else { read(0, None)? };
    let shared = Some(&first.module.context);
    let rest: Vec<Result<Part>> = (1..inputs.len()).into_par_iter().map(|index| read(index, shared)).collect();
    let mut parts = [Ok(first)].into_iter().chain(rest).collect::<Result<Vec<_>>>()?;
    let (module, origins) = merge::merge(&mut parts)?;
    hardie_ir::verify_module(&module)?;
    Ok((module, Linked { parts, origins }))
}

impl Linked<'_> {
    pub fn load(&self, module: &Module, global: Global) -> Result<Function> {
        let origin = self.origins.get(global.0 as usize).ok_or_else(|| Error::new("the function has no body"))?;
        let mut function = self.parts[origin.part].load(origin.global).map_err(|error| error.in_input(origin.part))?;
        function.signature = current_signature(module, global, function.signature);
        Ok(function)
    }

    pub fn types(&self, global: Global) -> Result<Vec<TypeMember>> {
        let Some(origin) = self.origins.get(global.0 as usize) else { return Ok(Vec::new()) };
        let Part { reader, module, .. } = &self.parts[origin.part];
        let own = reader.types(module, origin.global).map_err(|error| error.in_input(origin.part))?;
        Ok(own.into_iter().map(|member| TypeMember { global, ..member }).collect())
    }

    pub fn size(&self, global: Global) -> usize {
        self.origins.get(global.0 as usize).map_or(0, |origin| self.parts[origin.part].reader.size(origin.global))
    }
}

impl Part<'_> {
    fn load(&self, global: Global) -> Result<Function> {
        let mut function = self.reader.load(&self.module, global)?;
        if !self.lost_names.is_empty() {
            for value in function.values().filter(|&value| function.opcode(value) == Opcode::Call) {
                let template = |id: AssemblyId| &self.module.context.assembly(id).template;
                function.called_assembly(value).map_or(Ok(()), |id| self.check_assembly(template(id)))?;
            }
        }
        function.renumber_globals(|own| self.symbols[own]);
        Ok(function)
    }

    /// Assembly is text, so it cannot follow a symbol to a new name.
    fn check_assembly(&self, text: &str) -> Result<()> {
        let mut lost = None;
        visit_names(text, |word| lost = lost.or(self.lost_names.get(word.as_bytes())));
        lost.map_or(Ok(()), |name| {
            Err(Error::unsupported(format_args!("assembly that names a local `@{name}` which another input has too")))
        })
    }
}
