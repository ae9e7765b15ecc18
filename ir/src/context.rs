//! What a module's functions share: aggregate types, signatures and alias types, interned.
//!
//! Any thread may add to these tables, and reading takes no lock. An id therefore depends on timing: compare ids for
//! equality, but never sort by them, print them or iterate over a table hashed by them.

use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use crate::assembly::{Assembly, AssemblyId};
use crate::debug::Metadata;
use crate::{Aggregate, Align, Scopes, Signature, SignatureId, Type, define_id};

struct Interner<K, T> {
    entries: boxcar::Vec<T>,
    ids: Mutex<HashMap<K, u32>>,
}

impl<K: Clone + Eq + Hash, T> Interner<K, T> {
    fn new() -> Self {
        Self { entries: boxcar::Vec::new(), ids: Mutex::default() }
    }

    fn intern(&self, key: &K, entry: impl FnOnce() -> T) -> u32 {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = ids.get(key) {
            return id;
        }
        let id = self.entries.push(entry()) as u32;
        ids.insert(key.clone(), id);
        id
    }
}

struct Layout {
    aggregate: Aggregate,
    size: u64,
    align: Align,
    holds_array: bool,
    /// Empty for arrays.
    offsets: Box<[u64]>,
}

define_id! {
    /// The type of a memory access, for type-based alias analysis.
    AliasType, "alias"
}

/// A node of the tree of access types. Two accesses in one tree overlap only if one's type is an ancestor of the other's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AliasTypeData {
    /// The front end's name for it.
    pub name: Box<[u8]>,
    /// `None` for a root.
    pub parent: Option<AliasType>,
    /// If there are any, the node only adds them to its parent. See [`Context::split_scopes`].
    pub scopes: Scopes,
}

/// The interned tables of one module, and its data layout.
pub struct Context {
    aggregates: Interner<Aggregate, Layout>,
    signatures: Interner<Signature, Signature>,
    alias_types: Interner<AliasTypeData, AliasTypeData>,
    assemblies: Interner<Assembly, Assembly>,
    wide_int_align: Align,
    has_no_cfi: AtomicBool,
    /// The nodes of debug information.
    pub metadata: Metadata,
}

impl Default for Context {
    fn default() -> Self {
        Self::new(Align::of(16))
    }
}

impl Context {
    /// Integers above 64 bits are aligned to `wide_int_align`: 16 in the psABI, 8 in older data layouts.
    pub fn new(wide_int_align: Align) -> Self {
        Self {
            aggregates: Interner::new(),
            signatures: Interner::new(),
            alias_types: Interner::new(),
            assemblies: Interner::new(),
            wide_int_align,
            has_no_cfi: AtomicBool::new(false),
            metadata: Metadata::default(),
        }
    }

    /// How integers above 64 bits are aligned.
    pub fn wide_int_align(&self) -> Align {
        self.wide_int_align
    }

    /// Notes that a `no_cfi` constant was read as the plain address of its function.
    pub fn note_no_cfi(&self) {
        self.has_no_cfi.store(true, Ordering::Relaxed);
    }

    /// Whether that has happened. Such an address would be wrong once a jump table stands for the function.
    pub fn has_no_cfi(&self) -> bool {
        self.has_no_cfi.load(Ordering::Relaxed)
    }

    /// The type with this structure. Its size saturates at `u64::MAX`.
    pub fn intern_aggregate(&self, aggregate: &Aggregate) -> Type {
        Type::from_aggregate_index(self.aggregates.intern(aggregate, || self.lay_out(aggregate)))
    }

    /// The unpacked struct of `fields`.
    pub fn struct_of(&self, fields: &[Type]) -> Type {
        self.intern_aggregate(&Aggregate::Struct { fields: fields.into(), packed: false })
    }

    /// The structure of an aggregate type.
    #[inline]
    pub fn aggregate(&self, ty: Type) -> &Aggregate {
        &self.layout(ty).aggregate
    }

    /// The id of `signature`. This takes a lock: a hot caller keeps a cache.
    pub fn intern_signature(&self, signature: &Signature) -> SignatureId {
        SignatureId(self.signatures.intern(signature, || signature.clone()))
    }

    /// The signature behind an id.
    #[inline]
    pub fn signature(&self, id: SignatureId) -> &Signature {
        &self.signatures.entries[id.0 as usize]
    }

    /// The id of a statement of inline assembly.
    pub fn intern_assembly(&self, assembly: &Assembly) -> AssemblyId {
        AssemblyId(self.assemblies.intern(assembly, || assembly.clone()))
    }

    /// The statement behind an id.
    pub fn assembly(&self, id: AssemblyId) -> &Assembly {
        &self.assemblies.entries[id.0 as usize]
    }

    /// The id of an access type.
    pub fn intern_alias_type(&self, data: &AliasTypeData) -> AliasType {
        AliasType(self.alias_types.intern(data, || data.clone()))
    }

    /// The access type behind an id.
    #[inline]
    pub fn alias_type(&self, id: AliasType) -> &AliasTypeData {
        &self.alias_types.entries[id.0 as usize]
    }

    /// The bytes that a load or store of `ty` touches.
    #[inline]
    pub fn store_size(&self, ty: Type) -> u64 {
        if ty.is_aggregate() { self.layout(ty).size } else { u64::from(ty.bits().div_ceil(8)) }
    }

    /// The distance between elements in an array of `ty`.
    pub fn size(&self, ty: Type) -> u64 {
        self.align(ty).round_up(self.store_size(ty))
    }

    /// The ABI alignment of `ty`.
    pub fn align(&self, ty: Type) -> Align {
        if ty.is_aggregate() {
            self.layout(ty).align
        } else if ty.is_int() && ty.bits() > 64 {
            self.wide_int_align
        } else {
            Align::of(self.store_size(ty).next_power_of_two())
        }
    }

    /// Whether `ty` is an array, or has one inside it.
    #[inline]
    pub fn holds_array(&self, ty: Type) -> bool {
        ty.is_aggregate() && self.layout(ty).holds_array
    }

    /// Where field or element `index` of the aggregate `ty` starts.
    pub fn field_offset(&self, ty: Type, index: u32) -> u64 {
        let layout = self.layout(ty);
        match layout.aggregate {
            Aggregate::Struct { .. } => layout.offsets[index as usize],
            Aggregate::Array { element, .. } => self.size(element).saturating_mul(index.into()),
        }
    }

    #[inline]
    fn layout(&self, ty: Type) -> &Layout {
        &self.aggregates.entries[ty.aggregate_index() as usize]
    }

    fn lay_out(&self, aggregate: &Aggregate) -> Layout {
        let (mut size, mut align, mut offsets) = (0, Align::ONE, Vec::new());
        match aggregate {
            Aggregate::Array { element, count } => {
                (size, align) = (self.size(*element).saturating_mul((*count).into()), self.align(*element));
            }
            Aggregate::Struct { fields, packed } => {
                for &field in fields {
                    let field_align = if *packed { Align::ONE } else { self.align(field) };
                    let offset = field_align.round_up(size);
                    offsets.push(offset);
                    size = offset.saturating_add(self.size(field));
                    align = align.max(field_align);
                }
            }
        }
        let holds_array = match aggregate {
            Aggregate::Array { .. } => true,
            Aggregate::Struct { fields, .. } => fields.iter().any(|&field| self.holds_array(field)),
        };
        Layout { aggregate: aggregate.clone(), size: align.round_up(size), align, holds_array, offsets: offsets.into() }
    }
}
