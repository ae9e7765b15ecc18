//! The nodes that describe types, scopes and variables. They mirror LLVM's `DI*` nodes, field by field.
//!
//! The table only grows, and any thread may add to it: the reader decodes a node when the first body that needs it is
//! loaded. A number therefore depends on timing, so never sort by it or print it.

use std::sync::{Mutex, OnceLock, PoisonError, RwLock};

use crate::named::named_enum;
use crate::{Error, define_id};

define_id! {
    /// A node of debug metadata.
    DebugNode, "!"
}

/// Longer chains of scopes or of derived types are taken for cycles.
const LONGEST_CHAIN: usize = 1 << 16;

named_enum! {
    /// What a node describes. `List` and `Expression` have items; all others have fields with keys.
    Kind {
        List "", Expression "DIExpression", File "DIFile", CompileUnit "DICompileUnit",
        BasicType "DIBasicType", DerivedType "DIDerivedType", CompositeType "DICompositeType",
        SubroutineType "DISubroutineType", Subrange "DISubrange", Enumerator "DIEnumerator",
        TemplateType "DITemplateTypeParameter", TemplateValue "DITemplateValueParameter",
        Subprogram "DISubprogram", LexicalBlock "DILexicalBlock", LexicalBlockFile "DILexicalBlockFile",
        Namespace "DINamespace", Module "DIModule", ImportedEntity "DIImportedEntity",
        LocalVariable "DILocalVariable", Label "DILabel", GlobalVariable "DIGlobalVariable",
        GlobalExpression "DIGlobalVariableExpression",
    }
}

named_enum! {
    /// The name of a field. Sizes, alignments and offsets are in bits. Tags, encodings and languages are DWARF's.
    Key {
        Tag "tag", Name "name", LinkageName "linkageName", Arg "arg", Scope "scope", Entity "entity",
        File "file", Line "line", Column "column", Type "type", BaseType "baseType", Size "size",
        Align "align", Offset "offset", Encoding "encoding", Flags "flags", SubprogramFlags "spFlags",
        ExtraData "extraData", Elements "elements", TemplateParams "templateParams",
        VtableHolder "vtableHolder", Identifier "identifier", Discriminator "discriminator", Types "types",
        Convention "cc", ScopeLine "scopeLine", ContainingType "containingType", VirtualIndex "virtualIndex",
        Unit "unit", Declaration "declaration", RetainedNodes "retainedNodes", Value "value",
        IsUnsigned "isUnsigned", Defaulted "defaulted", Count "count", LowerBound "lowerBound",
        UpperBound "upperBound", Filename "filename", Directory "directory", ChecksumKind "checksumkind",
        Checksum "checksum", Language "language", Producer "producer", IsOptimized "isOptimized",
        EmissionKind "emissionKind", Enums "enums", RetainedTypes "retainedTypes", Globals "globals",
        Imports "imports", ExportSymbols "exportSymbols", IsLocal "isLocal", IsDefinition "isDefinition",
        Variable "var", Expression "expr",
    }
}

const _: () = assert!(Key::ALL.len() <= 64);

/// Bits of [`Key::Flags`]. The lowest two are 1 for private, 2 for protected and 3 for public.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Flag {
    Declaration = 1 << 2, Virtual = 1 << 5, Artificial = 1 << 6, Explicit = 1 << 7, Prototyped = 1 << 8,
    ObjectPointer = 1 << 10, Vector = 1 << 11, StaticMember = 1 << 12, LValueReference = 1 << 13,
    RValueReference = 1 << 14, ExportSymbols = 1 << 15, BitField = 1 << 19, NoReturn = 1 << 20,
    PassByValue = 1 << 22, PassByReference = 1 << 23, EnumClass = 1 << 24,
}

/// Bits of [`Key::SubprogramFlags`]. The lowest two are its `DW_VIRTUALITY`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum SubprogramFlag {
    Local = 1 << 2, Definition = 1 << 3, Optimized = 1 << 4, Main = 1 << 8, Deleted = 1 << 9,
}

/// The value of a field or an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// Absent, or `null`.
    None,
    /// A number, a truth value or one of DWARF's constants. A negative one is in two's complement.
    Number(u64),
    /// An integer of this many bits, sign-extended.
    Integer(u8, i128),
    /// Another node.
    Node(DebugNode),
    /// A string.
    Text(&'a [u8]),
}

/// One node, in one allocation: a word for each field, then what does not fit into a word.
#[derive(Debug)]
pub struct Entry {
    /// What it describes.
    pub kind: Kind,
    /// A bit for each key that it has, or the number of its items.
    shape: u64,
    bytes: Box<[u8]>,
}

/// The low two bits of a word say what the rest is: a number, a node, or where in the entry an integer or a text starts.
const NUMBER: u32 = 0;
const NODE: u32 = 1;
const INTEGER: u32 = 2;
const TEXT: u32 = 3;
const ABSENT: u32 = u32::MAX;

impl Entry {
    /// A node with these fields. Of two with one key, the later counts.
    pub fn new(kind: Kind, fields: &[(Key, Field)]) -> Entry {
        let mut draft = Draft::default();
        fields.iter().for_each(|&(key, field)| draft.set(key, field));
        draft.finish(kind)
    }

    /// A [`Kind::List`] or [`Kind::Expression`].
    pub fn list(kind: Kind, items: &[Field]) -> Entry {
        let mut bytes = vec![0; 4 * items.len()];
        for (index, &item) in items.iter().enumerate() {
            let word = pack(item, &mut bytes);
            bytes[4 * index..][..4].copy_from_slice(&word.to_le_bytes());
        }
        Entry { kind, shape: items.len() as u64, bytes: bytes.into() }
    }

    /// Whether it has items rather than fields.
    #[inline]
    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List | Kind::Expression)
    }

    /// Its items; none if it has fields.
    pub fn items(&self) -> impl Iterator<Item = Field<'_>> {
        (0..if self.is_list() { self.shape as usize } else { 0 }).map(|index| self.unpack(self.word(index)))
    }

    /// Those of its items that are nodes.
    pub fn nodes(&self) -> impl Iterator<Item = DebugNode> {
        self.items().filter_map(|item| if let Field::Node(node) = item { Some(node) } else { None })
    }

    /// One field.
    #[inline]
    pub fn get(&self, key: Key) -> Field<'_> {
        self.unpack(self.word_of(key))
    }

    /// A field that is a number; otherwise 0.
    #[inline]
    pub fn number(&self, key: Key) -> u64 {
        let word = self.word_of(key);
        match word & 3 {
            NUMBER => (word >> 2).into(),
            INTEGER => u64::from_le_bytes(self.chunk((word >> 2) as usize + 1)),
            _ => 0,
        }
    }

    /// A field that is a node; otherwise none.
    #[inline]
    pub fn node(&self, key: Key) -> DebugNode {
        let word = self.word_of(key);
        if word & 3 == NODE { DebugNode(word >> 2) } else { DebugNode::NONE }
    }

    /// A field that is a string; otherwise empty.
    #[inline]
    pub fn text(&self, key: Key) -> &[u8] {
        if let Field::Text(text) = self.get(key) { text } else { &[] }
    }

    /// Whether its flags include `flag`.
    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.number(Key::Flags) & flag as u64 != 0
    }

    /// Whether it is a subprogram with `flag`.
    #[inline]
    pub fn is(&self, flag: SubprogramFlag) -> bool {
        self.number(Key::SubprogramFlags) & flag as u64 != 0
    }

    #[inline]
    fn chunk<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.bytes[at..].first_chunk().expect("an entry holds what its words point to")
    }

    #[inline]
    fn word(&self, index: usize) -> u32 {
        u32::from_le_bytes(self.chunk(4 * index))
    }

    #[inline]
    fn word_of(&self, key: Key) -> u32 {
        if self.shape >> key as u32 & 1 == 0 || self.is_list() {
            return ABSENT;
        }
        self.word((self.shape & ((1 << key as u32) - 1)).count_ones() as usize)
    }

    #[inline]
    fn unpack(&self, word: u32) -> Field<'_> {
        let at = (word >> 2) as usize;
        match word & 3 {
            NUMBER => Field::Number(at as u64),
            NODE => Field::Node(DebugNode(word >> 2)),
            INTEGER => match (self.bytes[at], i128::from_le_bytes(self.chunk(at + 1))) {
                (0, number) => Field::Number(number as u64),
                (bits, number) => Field::Integer(bits, number),
            },
            _ if word == ABSENT => Field::None,
            _ => Field::Text(&self.bytes[at + 4..][..u32::from_le_bytes(self.chunk(at)) as usize]),
        }
    }
}

/// The word for `field`. What does not fit into it is appended to `bytes`.
#[inline(always)]
fn pack(field: Field, bytes: &mut Vec<u8>) -> u32 {
    const WORD_LIMIT: usize = 1 << 30;
    let at = bytes.len();
    let mut spill = |kind: u32, head: &[u8], rest: &[u8]| {
        bytes.extend_from_slice(head);
        bytes.extend_from_slice(rest);
        (at as u32) << 2 | kind
    };
    match field {
        Field::Number(number) if number < WORD_LIMIT as u64 => (number as u32) << 2 | NUMBER,
        Field::Node(node) if node != DebugNode::NONE => node.0 << 2 | NODE,
        _ if at >= WORD_LIMIT / 2 => ABSENT,
        Field::Number(number) => spill(INTEGER, &[0], &i128::from(number).to_le_bytes()),
        Field::Integer(bits, number) => spill(INTEGER, &[bits], &number.to_le_bytes()),
        Field::Text(text) => spill(TEXT, &(text.len() as u32).to_le_bytes(), text),
        Field::None | Field::Node(_) => ABSENT,
    }
}

/// Collects the fields of one [`Entry`] after another, in memory that is used again.
pub struct Draft {
    shape: u64,
    words: [u32; Key::ALL.len()],
    /// What does not fit into the words, which count from its start for now.
    rest: Vec<u8>,
}

impl Default for Draft {
    fn default() -> Self {
        Self { shape: 0, words: [0; _], rest: Vec::new() }
    }
}

impl Draft {
    /// Drops the fields so far.
    pub fn clear(&mut self) {
        self.shape = 0;
        self.rest.clear();
    }

    /// Gives it a field, unless that is none.
    #[inline(always)]
    pub fn set(&mut self, key: Key, field: Field) {
        let word = pack(field, &mut self.rest);
        if word != ABSENT {
            (self.shape, self.words[key as usize]) = (self.shape | 1 << key as u32, word);
        }
    }

    /// The node with the fields so far.
    pub fn finish(&self, kind: Kind) -> Entry {
        let start = 4 * self.shape.count_ones();
        let (mut bytes, mut keys) = (Vec::with_capacity(start as usize + self.rest.len()), self.shape);
        while keys != 0 {
            let word = self.words[keys.trailing_zeros() as usize];
            let placed = if matches!(word & 3, INTEGER | TEXT) { word + (start << 2) } else { word };
            bytes.extend_from_slice(&placed.to_le_bytes());
            keys &= keys - 1;
        }
        bytes.extend_from_slice(&self.rest);
        Entry { kind, shape: self.shape, bytes: bytes.into() }
    }
}

/// All nodes of a module.
pub struct Metadata {
    entries: boxcar::Vec<OnceLock<Entry>>,
    /// Held for reading by whoever has reserved nodes and is about to define them.
    gate: RwLock<()>,
    /// Of the nodes that could not be read, the one that comes first in the input.
    fault: Mutex<Option<(usize, Error)>>,
    empty: Entry,
}

impl Default for Metadata {
    fn default() -> Self {
        let (gate, fault) = Default::default();
        Self { entries: boxcar::Vec::new(), gate, fault, empty: Entry::list(Kind::List, &[]) }
    }
}

impl Metadata {
    /// Adds a node.
    pub fn add(&self, entry: Entry) -> DebugNode {
        DebugNode(self.entries.push(entry.into()) as u32)
    }

    /// A node that others can refer to before it is [defined](Self::define), as a recursive type needs.
    #[inline]
    pub fn reserve(&self) -> DebugNode {
        DebugNode(self.entries.push(OnceLock::new()) as u32)
    }

    /// Gives a reserved node its contents, unless it has some.
    #[inline]
    pub fn define(&self, node: DebugNode, entry: Entry) {
        _ = self.entries[node.0 as usize].set(entry);
    }

    /// Runs `work`, which defines all that it reserves. Another thread that asks for such a node meanwhile waits, so
    /// `work` itself must not ask for any.
    pub fn while_defining<T>(&self, work: impl FnOnce() -> T) -> T {
        let _defining = self.gate.read().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    /// The size of a table indexed by [`DebugNode`].
    pub fn count(&self) -> usize {
        self.entries.count()
    }

    /// The contents of `node`. None, and one that was never defined, read as an empty list.
    #[inline]
    pub fn get(&self, node: DebugNode) -> &Entry {
        let Some(slot) = self.entries.get(node.0 as usize) else { return &self.empty };
        slot.get().unwrap_or_else(|| self.wait_for(slot))
    }

    #[cold]
    fn wait_for<'a>(&'a self, slot: &'a OnceLock<Entry>) -> &'a Entry {
        drop(self.gate.write());
        slot.get().unwrap_or(&self.empty)
    }

    /// `node`, and what the field `key` leads to from there, again and again.
    pub fn chain(&self, node: DebugNode, key: Key) -> impl Iterator<Item = (DebugNode, &Entry)> {
        let visit = |node: DebugNode| node.some().map(|node| (node, self.get(node)));
        std::iter::successors(visit(node), move |(_, entry)| visit(entry.node(key))).take(LONGEST_CHAIN)
    }

    /// The size in bits of the variable `node`, if its type says.
    pub fn size_of(&self, node: DebugNode) -> Option<u64> {
        let (_, sized) = self
            .chain(self.get(node).node(Key::Type), Key::BaseType)
            .find(|(_, ty)| ty.kind != Kind::DerivedType || ty.number(Key::Size) != 0)?;
        Some(sized.number(Key::Size)).filter(|&bits| bits != 0)
    }

    /// Notes that the node at `place` of the input cannot be read. Which body needs it first depends on timing, so the
    /// error waits for [`Self::check`].
    pub fn report(&self, place: usize, error: Error) {
        let mut fault = self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        if fault.as_ref().is_none_or(|(first, known)| (place, error.message()) < (*first, known.message())) {
            *fault = Some((place, error));
        }
    }

    /// Fails if any node could not be read.
    pub fn check(&self) -> Result<(), Error> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner).clone().map_or(Ok(()), |(_, error)| Err(error))
    }
}
