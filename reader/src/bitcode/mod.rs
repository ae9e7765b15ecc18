//! Reads LLVM's bitcode, as LLVM 15 to 22 write it.
//!
//! Every block states its length, so bodies are skipped for free. Operands are made in the order in which the text
//! lists them, so that both forms of a module give the same IR, down to the numbers of its values.

mod attributes;
mod body;
mod calls;
mod constants;
mod debug;
mod globals;
mod instructions;
mod membership;
mod metadata;
mod outline;
mod stream;
mod types;

use std::sync::Arc;

use bstr::ByteSlice;
use hardie_ir::{Context, Function, Global, Module};
use rayon::prelude::*;

use self::attributes::AttributeLists;
use self::body::{BodyDecoder, Scratch};
use self::constants::{BlockAddress, Constants, Slot, find_block_addresses};
use self::globals::{Definition, GlobalDecoder};
use self::metadata::{Metadata, View, read_kinds};
use self::outline::{Entity, Outline};
use self::stream::{Extent, Item, Record, Stream, damaged, sound};
use self::types::Types;
use crate::pool::Pool;
use crate::translate::assembly::set_module_assembly;
use crate::translate::debug::{UNITS, read_module};
use crate::translate::membership::TypeKeys;
use crate::translate::metadata::{Attachment, NodeId, apply_named, check_global_attachment, is_relevant};
use crate::translate::module::{self, Definitions, GLOBALS_PER_JOB};
use crate::translate::symbol::{self, Symbol};
use crate::{Options, Result};

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

/// Whether `input` starts as bitcode does.
pub fn is_bitcode(input: &[u8]) -> bool {
    input.starts_with(MAGIC) || input.starts_with(WRAPPER_MAGIC)
}

/// The tables that all of a module refers to.
struct Scope<'a> {
    stream: Stream<'a>,
    types: Types,
    attributes: AttributeLists,
    /// The globals, and then the constants.
    constants: Constants,
    metadata: Metadata,
    type_keys: TypeKeys,
    /// Each kind of attachment, with its name.
    kinds: Vec<(Attachment, Vec<u8>)>,
    bundle_tags: Option<Extent>,
    /// Ascending. Each has a label, and the labels have the same order.
    block_addresses: Vec<BlockAddress>,
    first_label: usize,
    /// The names of the intrinsics that are not supported, by ascending id.
    refused_intrinsics: Vec<(usize, &'a [u8])>,
}

pub struct Reader<'a> {
    scope: Scope<'a>,
    definitions: Definitions<Definition>,
    scratch: Pool<Scratch>,
}

pub fn read<'a>(input: &'a [u8], options: &Options, shared: Option<&Arc<Context>>) -> Result<(Module, Reader<'a>)> {
    let mut stream = Stream::new(unwrapped(input)?);
    let outline = Outline::of(&mut stream)?;
    let mut module = module::start(options, shared, &outline.source_name, &outline.triple, &outline.layout)?;
    let names: Vec<_> = outline.entities.iter().map(|entity| (entity.name, entity.class)).collect();
    let (symbols, count) = symbol::number(&names);
    let scope = Scope::new(stream, &outline, &module.context, &symbols, count)?;

    let decoded = module::decode_all(&module, options, input.len(), symbols.len(), |workshop, id| {
        let entity = &outline.entities[id];
        let decoded = GlobalDecoder { scope: &scope, outline: &outline, workshop, entity }.decode(id, symbols[id]);
        decoded.map_err(|error| error.in_function(entity.name.as_bstr()))
    })?;
    let owner = |&(function, _): &BlockAddress| match symbols.get(function as usize) {
        Some(symbol) => symbol.global(),
        None => Err(damaged("a `blockaddress` names no function")),
    };
    let owners = scope.block_addresses.iter().map(owner).collect::<Result<Vec<_>>>()?;
    let comdats: Vec<&[u8]> = outline.comdats.iter().map(|comdat| comdat.0).collect();
    let definitions = module::assemble(&mut module, decoded, &comdats, owners.into_iter())?;

    scope.metadata.attachments.iter().try_for_each(|&[_, kind, _]| scope.check_global_attachment(kind))?;
    scope.add_types(&mut module, &symbols)?;
    for (name, nodes) in scope.metadata.lists.iter().filter(|(name, _)| is_relevant(name)) {
        apply_named(&mut module, &View::new(&scope, None), name, nodes)?;
    }
    if let Some((_, units)) = scope.metadata.lists.iter().find(|(name, _)| name == UNITS) {
        let described =
            scope.metadata.attachments.iter().filter(|&&[_, kind, _]| scope.kind(kind) == Attachment::Debug);
        let variable = |&[id, _, node]: &[u64; 3]| Some((symbols.get(id as usize)?.global().ok()?, node as NodeId));
        read_module(&mut module, &View::new(&scope, None), units, described.filter_map(variable));
    }
    set_module_assembly(&mut module, &outline.assembly);
    Ok((module, Reader { scope, definitions, scratch: Pool::default() }))
}

/// The bitcode itself, which some systems put behind a header.
fn unwrapped(input: &[u8]) -> Result<&[u8]> {
    let word = |at: usize| input.get(at..)?.first_chunk().map(|&word| u32::from_le_bytes(word) as usize);
    let inner = if input.starts_with(MAGIC) {
        Some(input)
    } else {
        word(8).and_then(|start| input.get(start..)?.get(..word(12)?))
    };
    inner.filter(|inner| inner.starts_with(MAGIC)).ok_or_else(|| damaged("its wrapper holds none"))
}

impl<'a> Scope<'a> {
    fn new(
        stream: Stream<'a>,
        outline: &Outline<'a>,
        context: &Context,
        symbols: &[Symbol],
        first_label: usize,
    ) -> Result<Self> {
        let values = || -> Result<_> {
            let types = outline
                .block(outline::TYPES)
                .map_or(Ok(Types::default()), |extent| Types::read(&stream, extent, context))?;
            let [groups, lists] = [outline::ATTRIBUTE_GROUPS, outline::ATTRIBUTE_LISTS].map(|id| outline.block(id));
            let attributes = AttributeLists::read(&stream, groups, lists, &types)?;
            let mut constants = Constants::default();
            constants.slots.extend(symbols.iter().map(|&symbol| Slot::Symbol(symbol)));
            if let Some(extent) = outline.block(outline::CONSTANTS) {
                constants.read(&stream, extent, &types, &mut Record::default())?;
            }
            Ok((types, attributes, constants))
        };
        let metadata = || outline.block(outline::METADATA).map(|extent| Metadata::read(&stream, extent, 0)).transpose();
        let (values, (metadata, block_addresses)) =
            rayon::join(values, || rayon::join(metadata, || block_addresses(&stream, outline)));
        let (types, attributes, constants) = values?;
        let kinds = read_kinds(&stream, outline.block(outline::METADATA_KINDS))?;
        let refused = symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_refused());
        Ok(Self {
            types,
            attributes,
            constants,
            metadata: metadata?.unwrap_or_default(),
            type_keys: TypeKeys::default(),
            kinds: kinds.into_iter().map(|name| (Attachment::named(&name), name)).collect(),
            bundle_tags: outline.block(outline::BUNDLE_TAGS),
            block_addresses: block_addresses?,
            first_label,
            refused_intrinsics: refused.map(|(id, _)| (id, outline.entities[id].name)).collect(),
            stream,
        })
    }

    #[inline]
    fn kind(&self, kind: u64) -> Attachment {
        self.kinds.get(kind as usize).map_or(Attachment::Ignored, |kind| kind.0)
    }

    fn check_global_attachment(&self, kind: u64) -> Result<()> {
        self.kinds.get(kind as usize).map_or(Ok(()), |(_, name)| check_global_attachment(name))
    }
}

/// Every `blockaddress` of the module. A body has its constants before its instructions, so this reads little of it.
fn block_addresses(stream: &Stream, outline: &Outline) -> Result<Vec<BlockAddress>> {
    let in_bodies = |entities: &[Entity]| {
        let (mut found, mut record) = (Vec::new(), Record::default());
        for mut body in entities.iter().filter_map(|entity| entity.body.map(Extent::enter)) {
            sound(matches!(body.next(stream, &mut record)?, Item::Record(_)), "a body does not count its blocks")?;
            if let Item::Block(extent) = body.next(stream, &mut record)?
                && extent.id == outline::CONSTANTS
            {
                find_block_addresses(stream, extent, &mut record, &mut found)?;
            }
        }
        Ok(found)
    };
    let lists: Vec<Result<_>> = outline.entities.par_chunks(GLOBALS_PER_JOB).map(in_bodies).collect();
    let mut found = lists.into_iter().collect::<Result<Vec<_>>>()?.concat();
    if let Some(extent) = outline.block(outline::CONSTANTS) {
        find_block_addresses(stream, extent, &mut Record::default(), &mut found)?;
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

impl Reader<'_> {
    /// The length of a body in the input.
    pub fn size(&self, global: Global) -> usize {
        const USUAL_BITS_PER_VALUE: usize = 48;
        module::definition(&self.definitions, global)
            .map_or(0, |definition| definition.body.bits() / USUAL_BITS_PER_VALUE)
    }

    pub fn load(&self, module: &Module, global: Global) -> Result<Function> {
        let definition = module::definition(&self.definitions, global)?;

        self.scratch.lend(|scratch| {
            Ok(BodyDecoder::decode(&self.scope, module, global, definition, scratch)?.verified(global)?)
        })
    }
}
