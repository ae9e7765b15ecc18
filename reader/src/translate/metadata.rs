//! The metadata that matters to code: access types, scopes, ranges, branch weights and module flags.
//!
//! A node is decoded only when something asks for it. A hint of an unexpected shape is ignored.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering};

use bstr::ByteSlice;
use hardie_ir::{AliasType, AliasTypeData, Context, Error, Facts, Flags, Module, Opcode, Scopes, Type, Value};
use smallvec::SmallVec;

use super::scopes::ScopeUse;
use super::{Body, Label};
use crate::{Result, limits};

/// Names a node to its [`Source`]. Most ids should be dense.
pub type NodeId = usize;

pub enum Operand<'a> {
    Node(NodeId),
    String(Cow<'a, [u8]>),
    /// An integer of at most 64 bits.
    Int(Type, u64),
    Other,
}

pub type Operands<'a> = SmallVec<[Operand<'a>; 4]>;

/// The metadata of one input.
pub trait Source {
    /// The operands of a tuple; none for any other node.
    fn operands(&self, context: &Context, node: NodeId) -> Result<Operands<'_>>;
    /// Its entry in a [`TagCache`], if it has one.
    fn cached_tag(&self, node: NodeId) -> Option<&AtomicU32>;
}

/// The access type of each node that has been used as a TBAA tag or type. All threads fill it, with equal answers.
#[derive(Default)]
pub struct TagCache(Box<[AtomicU32]>);

const UNSEEN: u32 = 0;
const UNTYPED: u32 = 1;
const FIRST_TYPE: u32 = 2;

impl TagCache {
    /// For the nodes numbered below `count`.
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| AtomicU32::new(UNSEEN)).collect())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&AtomicU32> {
        self.0.get(index)
    }
}

/// What an attachment to an instruction says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attachment {
    AccessType,
    Range,
    Scopes(ScopeUse),
    Flag(Flags),
    Profile,
    /// A location, or on a global what describes it.
    Debug,
    OutsideFrame,
    Ignored,
}

impl Attachment {
    #[inline]
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"tbaa" => Self::AccessType,
            b"range" => Self::Range,
            b"alias.scope" => Self::Scopes(ScopeUse::Inside),
            b"noalias" => Self::Scopes(ScopeUse::Outside),
            b"nonnull" => Self::Flag(Flags::NON_NULL),
            b"noundef" => Self::Flag(Flags::NO_UNDEF),
            b"invariant.load" => Self::Flag(Flags::INVARIANT),
            b"coro.outside.frame" => Self::OutsideFrame,
            b"dbg" => Self::Debug,
            b"prof" => Self::Profile,
            _ => Self::Ignored,
        }
    }
}

/// Refuses the attachments of a global that are more than hints.
pub fn check_global_attachment(name: &[u8]) -> Result<()> {
    match name {
        b"absolute_symbol" | b"associated" | b"exclude" | b"func_sanitize" | b"kcfi_type" | b"pcsections" => {
            Err(Error::unsupported(format_args!("the attachment `!{}`", name.as_bstr())))
        }
        _ => Ok(()),
    }
}

impl Body<'_> {
    /// Applies an attachment of the load or store `access`.
    #[inline]
    pub fn describe_access(
        &mut self,
        access: Value,
        kind: Attachment,
        source: &impl Source,
        node: NodeId,
    ) -> Result<()> {
        let (context, facts) = (self.context(), self.function.facts(access));
        let is_load = self.function.opcode(access) == Opcode::Load;
        match kind {
            Attachment::AccessType => {
                let alias_type = remembered(source, node, || decode_tag(context, source, node))?;
                self.function.set_facts(access, Facts { alias_type, ..facts });
            }
            Attachment::Range if is_load => {
                let range = range(&source.operands(context, node)?, self.ty(access));
                self.function.set_facts(access, Facts { range, ..facts });
            }
            Attachment::Scopes(kind) => self.tables.scope_uses.push((access, kind, node)),
            Attachment::Flag(flag) if is_load => self.function.set_flags(access, self.function.flags(access) | flag),
            _ => {}
        }
        Ok(())
    }

    /// Applies `!coro.outside.frame` to the result of an instruction.
    pub fn keep_outside_frame(&mut self, value: Value) {
        if value != Value::NONE && self.function.opcode(value) == Opcode::Slot {
            self.function.set_flags(value, self.function.flags(value) | Flags::OUTSIDE_FRAME);
        }
    }

    /// Applies the `!prof` attachment of the terminator of `label`.
    pub fn weigh(&mut self, label: Label, source: &impl Source, node: NodeId) -> Result<()> {
        let operands = source.operands(self.context(), node)?;
        if matches!(operands.first(), Some(Operand::String(kind)) if **kind == *b"branch_weights") {
            let weight = |operand: &Operand| match *operand {
                Operand::Int(_, weight) => Some(u32::try_from(weight).unwrap_or(u32::MAX)),
                _ => None,
            };
            self.set_weights(label, &operands.iter().filter_map(weight).collect::<SmallVec<[u32; 4]>>());
        }
        Ok(())
    }
}

/// One range around all the listed ones, which ascend.
fn range(bounds: &[Operand], ty: Type) -> Option<(u64, u64)> {
    match *bounds {
        [Operand::Int(first, low), .., Operand::Int(last, high)] if first == ty && last == ty && low != high => {
            Some((low, high))
        }
        _ => None,
    }
}

#[inline]
fn remembered(
    source: &(impl Source + ?Sized),
    node: NodeId,
    decode: impl FnOnce() -> Result<Option<AliasType>>,
) -> Result<Option<AliasType>> {
    let cached = source.cached_tag(node);
    let mut code = cached.map_or(UNSEEN, |code| code.load(Ordering::Acquire));
    if code == UNSEEN {
        code = decode()?.map_or(UNTYPED, |ty| ty.0 + FIRST_TYPE);
        cached.inspect(|cached| cached.store(code, Ordering::Release));
    }
    Ok(code.checked_sub(FIRST_TYPE).map(AliasType))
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

/// A type is a name, then its fields or its parent, each with an offset that may be left out. A root is `{name}`.
///
/// A field becomes a child of its own type. Two accesses then overlap only if one's path is the end of the other's.
fn decode_path(context: &Context, source: &dyn Source, mut node: NodeId, mut offset: u64) -> Result<Option<AliasType>> {
    let mut names: Vec<Box<[u8]>> = Vec::new();
    while names.len() < limits::ALIAS_TYPE_DEPTH {
        match &*source.operands(context, node)? {
            [Operand::String(name), fields @ ..] if !fields.is_empty() => {
                let suffix = if offset == 0 { String::new() } else { format!("+{offset}") };
                names.push([name, suffix.as_bytes()].concat().into());
                let around = fields.chunks(2).rev().find_map(|field| match *field {
                    [Operand::Node(ty)] => Some((ty, offset)),
                    [Operand::Node(ty), Operand::Int(_, start)] => Some((ty, offset.checked_sub(start)?)),
                    _ => None,
                });
                let Some(inner) = around else { break };
                (node, offset) = inner;
            }
            [Operand::String(root)] => {
                names.push((**root).into());
                let scopes = Scopes::default();
                let child = |parent, name| Some(context.intern_alias_type(&AliasTypeData { name, parent, scopes }));
                return Ok(names.into_iter().rev().fold(None, child));
            }
            _ => break,
        }
    }
    Ok(None)
}

/// Whether [`apply_named`] wants to see the list called `name`.
pub fn is_relevant(name: &[u8]) -> bool {
    matches!(name, b"llvm.module.flags" | b"llvm.linker.options" | b"llvm.dependent-libraries" | b"llvm.gcov")
}

/// Applies a module's relevant list of metadata.
pub fn apply_named(module: &mut Module, source: &dyn Source, name: &[u8], nodes: &[NodeId]) -> Result<()> {
    // It asks for counters, unless they have been added already.
    if name == b"llvm.gcov" && module.globals.iter().any(|data| data.name.starts_with(b"__llvm_gcov_")) {
        return Ok(());
    }
    for &node in nodes {
        if name != b"llvm.module.flags" {
            return Err(Error::unsupported(format_args!("`!{}`", name.as_bstr())));
        }
        match &*source.operands(&module.context, node)? {
            [_, Operand::String(key), Operand::Int(_, value)] => apply_flag(module, key, *value)?,
            [_, Operand::String(key), Operand::String(value)] => apply_text_flag(module, key, value)?,
            _ => {}
        }
    }
    Ok(())
}

fn apply_text_flag(module: &mut Module, key: &[u8], value: &[u8]) -> Result<()> {
    match (key.strip_prefix(b"stack-protector-guard"), value) {
        (None, _) | (_, b"") | (Some(b""), b"tls") | (Some(b"-reg"), b"fs") => {}
        (Some(b""), b"global") => module.hardening.global_guard = true,
        _ => {
            return Err(Error::unsupported(format_args!(
                "the module flag `{}` as `{}`",
                key.as_bstr(),
                value.as_bstr()
            )));
        }
    }
    Ok(())
}

fn apply_flag(module: &mut Module, key: &[u8], value: u64) -> Result<()> {
    const SMALL_CODE_MODEL: u64 = 1;
    match (key, value) {
        (b"stack-protector-guard-offset", _) => module.hardening.guard_offset = Some(value as i32),
        (b"CFI Canonical Jump Tables", _) => module.types.symbols_stay = value == 0,
        (_, 0) | (b"Code Model", SMALL_CODE_MODEL) | (b"override-stack-alignment", 16) => {}
        (b"Dwarf Version", _) => module.debug.version = value.min(u16::MAX.into()) as u16,
        (b"PIE Level", _) => module.target.executable = true,
        (b"SemanticInterposition", _) => module.semantic_interposition = true,
        (b"cf-protection-branch", _) => module.hardening.tracks_branches = true,
        (b"cf-protection-return", _) => module.hardening.shadow_stack = true,
        (b"Cross-DSO CFI", _) => module.types.cross_dso = true,
        (b"RtLibUseGOT", _) => module.runtime_calls_use_got = true,
        (b"Code Model" | b"function_return_thunk_extern" | b"kcfi" | b"override-stack-alignment", _) => {
            return Err(Error::unsupported(format_args!("the module flag `{}`", key.as_bstr())));
        }
        _ => {}
    }
    Ok(())
}
