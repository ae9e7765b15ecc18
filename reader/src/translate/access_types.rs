//! Turns the tags of type-based alias analysis into access types.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use hardie_ir::{AliasType, AliasTypeData, Context, Scopes};
use hashbrown::HashMap;

use super::metadata::{NodeId, Operand, Source};
use crate::{Result, limits};

/// What has been decoded of tags and their types. All threads fill it, with equal answers.
#[derive(Default)]
pub struct TagCache {
    /// The access type of each node that has been used as a tag.
    tags: Box<[AtomicU32]>,
    /// Each field of a struct has a tag of its own, and all of those name the struct.
    types: Mutex<HashMap<usize, Arc<TypeNode>>>,
}

const UNSEEN: u32 = 0;
const UNTYPED: u32 = 1;
const FIRST_TYPE: u32 = 2;

impl TagCache {
    /// For the nodes numbered below `count`.
    pub fn new(count: usize) -> Self {
        Self { tags: (0..count).map(|_| AtomicU32::new(UNSEEN)).collect(), ..Self::default() }
    }
}

enum TypeNode {
    /// `{name}`.
    Root(Box<[u8]>),
    /// A name, then its fields or its parent, each with an offset that may be left out. Here the offsets ascend.
    Inner(Box<[u8]>, Vec<(NodeId, u64)>),
    Unexpected,
}

impl TypeNode {
    fn new(operands: &[Operand]) -> Self {
        let (name, listed) = match operands {
            [Operand::String(name)] => return Self::Root((**name).into()),
            [Operand::String(name), listed @ ..] => (name, listed),
            _ => return Self::Unexpected,
        };
        let mut fields: Vec<(NodeId, u64)> = Vec::new();
        for field in listed.chunks(2) {
            let (ty, start) = match *field {
                [Operand::Node(ty)] => (ty, 0),
                [Operand::Node(ty), Operand::Int(_, start)] => (ty, start),
                _ => continue,
            };
            // Of the fields that start at or before an offset, the last one counts.
            while fields.pop_if(|earlier| earlier.1 >= start).is_some() {}
            fields.push((ty, start));
        }
        Self::Inner((**name).into(), fields)
    }
}

#[inline]
pub fn access_type(context: &Context, source: &impl Source, tag: NodeId) -> Result<Option<AliasType>> {
    let (cache, index) = source.tag_cache(tag);
    let cached = cache.tags.get(index);
    let mut code = cached.map_or(UNSEEN, |code| code.load(Ordering::Acquire));
    if code == UNSEEN {
        code = decode_tag(context, source, tag)?.map_or(UNTYPED, |ty| ty.0 + FIRST_TYPE);
        cached.inspect(|cached| cached.store(code, Ordering::Release));
    }
    Ok(code.checked_sub(FIRST_TYPE).map(AliasType))
}

fn type_node(context: &Context, source: &dyn Source, node: NodeId) -> Result<Arc<TypeNode>> {
    let (cache, index) = source.tag_cache(node);
    let types = || cache.types.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = types().get(&index) {
        return Ok(known.clone());
    }
    let decoded = Arc::new(TypeNode::new(&source.operands(context, node)?));
    types().insert(index, decoded.clone());
    Ok(decoded)
}

/// A tag is `{base, access type, offset}` or, in the oldest form, the type itself.
#[inline(never)]
fn decode_tag(context: &Context, source: &dyn Source, tag: NodeId) -> Result<Option<AliasType>> {
    match *source.operands(context, tag)? {
        [Operand::Node(base), Operand::Node(_), Operand::Int(_, offset), ..] => {
            decode_path(context, source, base, offset)
        }
        _ => decode_path(context, source, tag, 0),
    }
}

/// A field becomes a child of its own type. Two accesses then overlap only if one's path is the end of the other's.
fn decode_path(context: &Context, source: &dyn Source, mut node: NodeId, mut offset: u64) -> Result<Option<AliasType>> {
    let mut names: Vec<Box<[u8]>> = Vec::new();
    while names.len() < limits::ALIAS_TYPE_DEPTH {
        match &*type_node(context, source, node)? {
            TypeNode::Inner(name, fields) => {
                let suffix = if offset == 0 { String::new() } else { format!("+{offset}") };
                names.push([name, suffix.as_bytes()].concat().into());
                let Some(&(ty, start)) = fields[..fields.partition_point(|field| field.1 <= offset)].last() else {
                    break;
                };
                (node, offset) = (ty, offset - start);
            }
            TypeNode::Root(name) => {
                names.push(name.clone());
                let scopes = Scopes::default();
                let child = |parent, name| Some(context.intern_alias_type(&AliasTypeData { name, parent, scopes }));
                return Ok(names.into_iter().rev().fold(None, child));
            }
            TypeNode::Unexpected => break,
        }
    }
    Ok(None)
}
