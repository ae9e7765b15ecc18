//! What the linker is told of a global, and how references reach it.

use hardie_ir::{Error, Global, GlobalData, GlobalKind, Linkage, Module, RelocationModel};
use object::elf::{self, SymbolBind, SymbolType};

/// Longer chains of aliases are taken for cycles.
const ALIAS_DEPTH_LIMIT: usize = 1024;

/// How the word that holds the address of a personality routine or a type description is named, as GCC names it.
pub const POINTER_PREFIX: &[u8] = b"DW.ref.";

/// Whether its name goes in the symbol table.
pub fn is_listed(data: &GlobalData) -> bool {
    data.linkage != Linkage::Private && !data.name.is_empty() && !matches!(data.kind, GlobalKind::Label { .. })
}

/// Whether another object must provide it.
pub fn is_imported(data: &GlobalData) -> bool {
    !data.is_defined() || data.linkage == Linkage::AvailableExternally
}

pub fn binding(data: &GlobalData) -> SymbolBind {
    match data.linkage {
        _ if !is_listed(data) => elf::STB_LOCAL,
        Linkage::Private | Linkage::Internal => elf::STB_LOCAL,
        Linkage::External | Linkage::AvailableExternally => elf::STB_GLOBAL,
        Linkage::Common if is_common(data) => elf::STB_GLOBAL,
        _ => elf::STB_WEAK,
    }
}

/// Whether the linker allocates it. Where ELF cannot say so, a weak definition serves.
pub fn is_common(data: &GlobalData) -> bool {
    data.linkage == Linkage::Common && data.tls.is_none() && data.section.is_none()
}

/// Whether references may name its place in this object instead of its symbol.
///
/// In a shared library they must, if the code counts on the definition being its own although it is exported.
pub fn is_bound_here(module: &Module, global: Global) -> bool {
    let data = &module.globals[global];
    let may_be_shared = module.target.relocation_model == RelocationModel::Pic && !module.target.executable;
    let is_final = || data.linkage == Linkage::External && data.comdat.is_none() && data.is_defined();
    (binding(data) == elf::STB_LOCAL || (may_be_shared && module.is_dso_local(global) && is_final()))
        && !is_indirect(module, global)
}

/// Whether it is an ifunc or an alias of one.
#[inline]
pub fn is_indirect(module: &Module, global: Global) -> bool {
    match module.globals[global].kind {
        GlobalKind::IFunc { .. } => true,
        GlobalKind::Alias { .. } => Origin::of(module, global).is_ok_and(|origin| origin.indirect),
        _ => false,
    }
}

/// The function, variable or label that a global's value lies in.
#[derive(Clone, Copy)]
pub struct Origin {
    pub base: Global,
    pub offset: i64,
    /// Whether the value is that of an ifunc's resolver.
    pub indirect: bool,
}

impl Origin {
    pub fn of(module: &Module, global: Global) -> Result<Origin, Error> {
        let mut origin = Origin { base: global, offset: 0, indirect: false };
        for _ in 0..ALIAS_DEPTH_LIMIT {
            match module.globals[origin.base].kind {
                GlobalKind::Alias { target, offset } => {
                    (origin.base, origin.offset) = (target, origin.offset.wrapping_add(offset));
                }
                GlobalKind::IFunc { resolver } => (origin.base, origin.indirect) = (resolver, true),
                _ => return Ok(origin),
            }
        }
        let name = &module.globals[global].name;
        Err(Error::new(format!("the alias `@{name}` leads into a cycle, or through {ALIAS_DEPTH_LIMIT} others")))
    }

    /// The type of a defined symbol with this origin.
    pub fn symbol_type(self, module: &Module) -> SymbolType {
        let base = &module.globals[self.base];
        match base.kind {
            _ if self.indirect => elf::STT_GNU_IFUNC,
            GlobalKind::Function(_) => elf::STT_FUNC,
            GlobalKind::Variable(_) if base.tls.is_some() => elf::STT_TLS,
            GlobalKind::Variable(_) => elf::STT_OBJECT,
            _ => elf::STT_NOTYPE,
        }
    }

    /// The size of a symbol with this origin, where the base has `size` bytes.
    pub fn symbol_size(self, size: u64) -> u64 {
        size.saturating_sub(self.offset as u64)
    }
}

/// A name for `global` that no other global has, to derive the names of sections and pointers from.
pub fn push_unique_name(out: &mut Vec<u8>, module: &Module, global: Global) {
    match module.globals[global].name.as_slice() {
        [] => out.extend_from_slice(format!(".L{}", global.0).as_bytes()),
        name => out.extend_from_slice(name),
    }
}

/// The name of the word that holds the address of `global`.
pub fn pointer_name(module: &Module, global: Global) -> Vec<u8> {
    let mut name = POINTER_PREFIX.to_vec();
    push_unique_name(&mut name, module, global);
    name
}

/// Checks that ELF can hold the name of a symbol or a section.
pub fn check_name(name: &[u8]) -> Result<(), Error> {
    if name.contains(&0) {
        return Err(Error::unsupported(format!("the zero byte in the name `{}`", name.escape_ascii())));
    }
    Ok(())
}
