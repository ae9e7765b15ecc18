//! Reads LLVM's text, from LLVM 14 on.
//!
//! The top level is outlined first, so that every name is known before anything is parsed. After that each global and
//! each body can be parsed alone, on any thread.

mod attributes;
mod body;
mod calls;
mod constants;
mod cursor;
mod debug;
mod globals;
mod instructions;
mod metadata;
mod numbered;
mod outline;
mod parser;
mod trace;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bstr::ByteSlice;
use hardie_ir::{Comdat, Context, Function, Global, Id, IdVec, Module};
use hashbrown::HashMap;

use self::body::{BodyParser, Scratch};
use self::cursor::{Cursor, Name, in_name};
use self::globals::Definition;
use self::numbered::Numbered;
use self::outline::Outline;
use self::parser::{Parser, Scope};
use self::trace::Trace;
use crate::pool::Pool;
use crate::translate::TypeCache;
use crate::translate::access_types::TagCache;
use crate::translate::assembly::set_module_assembly;
use crate::translate::attributes::FunctionAttributes;
use crate::translate::debug::{NodeMap, UNITS, read_module};
use crate::translate::membership::member;
use crate::translate::metadata::{NodeId, Operand, apply_named, is_relevant};
use crate::translate::module::{self, Definitions};
use crate::translate::symbol::{self, Symbol};
use crate::{Options, Result};

pub struct Reader<'a> {
    scope: Scope<'a>,
    definitions: Definitions<Definition<'a>>,
    scratch: Pool<Scratch<'a>>,
}

pub fn read<'a>(input: &'a [u8], options: &Options, shared: Option<&Arc<Context>>) -> Result<(Module, Reader<'a>)> {
    let mut outline = Outline::of(input)?;
    let [name, triple, layout] =
        [&outline.source_name, &outline.triple, &outline.layout].map(|text| text.as_deref().unwrap_or_default());
    let mut module = module::start(options, shared, name, triple, layout)?;

    outline.entities.sort_by_key(|entity| entity.class.order());
    let names: Vec<_> = outline.entities.iter().map(|entity| (entity.name.text(), entity.class)).collect();
    let (symbols, count) = symbol::number(&names);
    let mut scope = Scope::new(input, &outline, &symbols)?;
    scope.define_types_and_groups(&module.context, &outline)?;
    let labels = scope.number_labels(&module.context, &outline, &symbols, count)?;

    let (described, typed) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let decoded = module::decode_all(&module, options, input.len(), symbols.len(), |workshop, index| {
        let (entity, mut types) = (&outline.entities[index], std::mem::take(&mut workshop.types));
        let mut parser = Parser::new(&scope, &module.context, &mut types, entity.start);
        let decoded = parser.entity(entity, symbols[index], workshop);
        if let (Symbol::Global(global), [_, ..]) = (symbols[index], &*parser.types) {
            let one = |&node: &NodeId| member(&module.context, &scope, (global, node), |ty| scope.type_key(ty));
            let members = parser.blame(entity.start, parser.types.iter().map(one).collect::<Result<Vec<_>>>())?;
            typed.lock().unwrap_or_else(PoisonError::into_inner).extend(members);
        }
        if let (Symbol::Global(global), [_, ..]) = (symbols[index], &*parser.descriptions) {
            described.lock().unwrap_or_else(PoisonError::into_inner).push((global, parser.descriptions));
        }
        workshop.types = types;
        decoded
    })?;
    module.types.extend(typed.into_inner().unwrap_or_else(PoisonError::into_inner));
    let comdats: Vec<&[u8]> = outline.comdats.iter().map(|(name, _)| name.text()).collect();
    let mut definitions = module::assemble(&mut module, decoded, &comdats, labels.iter().map(|label| label.0))?;
    for (index, (function, block, place)) in labels.into_iter().enumerate() {
        if let Some(Ok(Definition { labels, .. })) = &mut definitions[function] {
            labels.push((block, Global::new(count + index), place));
        }
    }
    for &(name, place) in outline.lists.iter().filter(|(name, _)| is_relevant(name)) {
        let nodes = listed_nodes(&module, &scope, place)?;
        Cursor::new(input, place).blame(place, apply_named(&mut module, &scope, name, &nodes))?;
    }
    if let Some(&(_, place)) = outline.lists.iter().find(|(name, _)| *name == UNITS) {
        scope.debug_nodes = NodeMap::new(outline.nodes.len());
        let mut described = described.into_inner().unwrap_or_else(PoisonError::into_inner);
        described.sort_unstable();
        let variables = described.iter().flat_map(|(global, nodes)| nodes.iter().map(|&node| (*global, node)));
        let units = listed_nodes(&module, &scope, place)?;
        read_module(&mut module, &scope, &units, variables);
    }
    set_module_assembly(&mut module, &outline.assembly);
    Ok((module, Reader { scope, definitions, scratch: Pool::default() }))
}

fn listed_nodes(module: &Module, scope: &Scope, place: usize) -> Result<Vec<NodeId>> {
    let operands = Parser::new(scope, &module.context, &mut TypeCache::default(), place).tuple()?;
    let node = |operand: &Operand| if let Operand::Node(node) = *operand { Some(node) } else { None };
    Ok(operands.iter().filter_map(node).collect())
}

/// The table of `entries`, each with its place.
fn named<'a, T>(input: &[u8], entries: impl Iterator<Item = (Name<'a>, usize, T)>) -> Result<HashMap<Name<'a>, T>> {
    let mut table = HashMap::with_capacity(entries.size_hint().0);
    for (name, place, value) in entries {
        if let Err(taken) = table.try_insert(name, value) {
            return Err(Cursor::new(input, place).error(format!("`{}` is defined twice", taken.entry.key())));
        }
    }
    Ok(table)
}

impl<'a> Scope<'a> {
    fn new(input: &'a [u8], outline: &Outline<'a>, symbols: &[Symbol]) -> Result<Self> {
        let twice = |place: usize| Cursor::new(input, place).error("this number is defined twice");
        let mut comdats = Vec::with_capacity(outline.comdats.len());
        for (index, (name, place)) in outline.comdats.iter().enumerate() {
            let mut cursor = Cursor::new(input, *place);
            cursor.expect_word("comdat")?;
            let is_group = cursor.blame(cursor.at, module::is_group(cursor.word()))?;
            comdats.push((name.clone(), *place, is_group.then_some(Comdat::new(index))));
        }
        let globals = outline.entities.iter().zip(symbols);
        let groups = outline.attribute_groups.iter().enumerate().map(|(index, group)| (group.0, index as u32));
        Ok(Self {
            input,
            symbols: named(input, globals.map(|(entity, &symbol)| (entity.name.clone(), entity.start, symbol)))?,
            types: named(
                input,
                outline.types.iter().map(|(name, place)| (name.clone(), *place, (*place, OnceLock::new()))),
            )?,
            comdats: named(input, comdats.into_iter())?,
            group_indices: Numbered::new(groups).map_err(|index| twice(outline.attribute_groups[index as usize].1))?,
            nodes: Numbered::new(outline.nodes.iter().copied()).map_err(|place| twice(place as usize))?,
            tags: TagCache::new(outline.nodes.len()),
            ..Self::default()
        })
    }

    fn define_types_and_groups(&mut self, context: &Context, outline: &Outline<'a>) -> Result<()> {
        let mut cache = TypeCache::default();
        let mut parser = Parser::new(self, context, &mut cache, 0);
        for (place, known) in outline.types.iter().map(|(name, _)| &self.types[name]) {
            if known.get().is_none() {
                parser.define_type(*place, known)?;
            }
        }
        let mut groups = vec![FunctionAttributes::default(); outline.attribute_groups.len()];
        for (group, &(_, place)) in groups.iter_mut().zip(&outline.attribute_groups) {
            parser.at = place;
            parser.expect(b'{')?;
            parser.function_attributes(group)?;
            if parser.peek() != b'}' {
                return Err(parser.expected("an attribute"));
            }
        }
        self.groups = groups;
        Ok(())
    }

    /// Gives the globals from `first` on to the blocks whose addresses are taken, in the order of their definitions.
    /// Returns each one's function, name and first mention.
    fn number_labels(
        &mut self,
        context: &Context,
        outline: &Outline<'a>,
        symbols: &[Symbol],
        first: usize,
    ) -> Result<Vec<(Global, Name<'a>, usize)>> {
        let mut cache = TypeCache::default();
        let mut parser = Parser::new(self, context, &mut cache, 0);
        let (mut labels, mut positions) = (Vec::new(), HashMap::new());
        let mut has_labels = IdVec::filled(first, false);
        for &place in &outline.block_addresses {
            parser.at = place;
            let address = parser.block_address();
            let (function, block) = parser.blame(place, address)?;
            if positions.insert((function, block.clone()), usize::MAX).is_none() {
                has_labels[function] = true;
                labels.push((function, block, place));
            }
        }
        for (entity, &symbol) in outline.entities.iter().zip(symbols) {
            if let Symbol::Global(function) = symbol
                && has_labels[function]
            {
                for (block, position) in likely_blocks(&self.input[entity.header_end..entity.end]) {
                    positions.entry((function, block)).and_modify(|known| *known = position.min(*known));
                }
            }
        }
        labels.sort_by_cached_key(|(function, block, _)| (*function, positions[&(*function, block.clone())]));
        let numbered = labels.iter().enumerate();
        self.labels = numbered.map(|(index, label)| ((label.0, label.1.clone()), Global::new(first + index))).collect();
        Ok(labels)
    }
}

/// The names that stand before a colon in `body`, with their places. A stray one can only disturb an order.
fn likely_blocks(body: &[u8]) -> impl Iterator<Item = (Name<'_>, usize)> {
    memchr::memchr_iter(b':', body).filter_map(|colon| {
        let start = match body[..colon].strip_suffix(b"\"") {
            Some(quoted) => quoted.rfind_byte(b'"')?,
            None => body[..colon].iter().rposition(|&byte| !in_name(byte))? + 1,
        };
        Some((Cursor { input: &body[..=colon], at: start }.label()?, colon))
    })
}

impl Reader<'_> {
    /// The length of a body in the input.
    pub fn size(&self, global: Global) -> usize {
        const USUAL_BYTES_PER_VALUE: usize = 48;
        module::definition(&self.definitions, global)
            .map_or(0, |definition| (definition.end - definition.start) / USUAL_BYTES_PER_VALUE)
    }

    pub fn load(&self, module: &Module, global: Global) -> Result<Function> {
        let definition = module::definition(&self.definitions, global)?;

        self.scratch.lend(|scratch| {
            let fault =
                match BodyParser::parse(&self.scope, module, global, definition, scratch, None)?.verified(global) {
                    Ok(function) => return Ok(function),
                    Err(fault) => fault,
                };
            // Only now are names and places worth recording.
            let mut trace = Trace::default();
            BodyParser::parse(&self.scope, module, global, definition, scratch, Some(&mut trace))?;
            Err(trace.explain(&fault, Cursor::new(self.scope.input, definition.start)))
        })
    }
}
