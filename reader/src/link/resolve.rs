//! Decides which input supplies each symbol and each comdat, by the rules of LLVM's linker.

use bstr::{BStr, ByteSlice};
use hardie_ir::{Error, Global, GlobalData, GlobalKind, IdVec, Linkage, UnnamedAddress, Visibility};
use hashbrown::HashMap;

use super::{Origin, Part};
use crate::Result;

/// A definition gives way to a stronger one, and to an equal one that came before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    WeakDeclaration,
    Declaration,
    Available,
    LinkOnce,
    Weak,
    Common { size: u64 },
    Strong,
}

impl Strength {
    fn of(data: &GlobalData, is_dropped: bool) -> Self {
        match data.linkage {
            Linkage::ExternWeak => Self::WeakDeclaration,
            _ if is_dropped || !data.is_defined() => Self::Declaration,
            Linkage::AvailableExternally => Self::Available,
            Linkage::LinkOnce | Linkage::LinkOnceOdr => Self::LinkOnce,
            Linkage::Weak | Linkage::WeakOdr => Self::Weak,
            Linkage::Common => Self::Common { size: data.variable().map_or(0, |variable| variable.size) },
            Linkage::External | Linkage::Private | Linkage::Internal => Self::Strong,
        }
    }
}

/// The globals of the whole, before their contents are filled in.
#[derive(Default)]
pub struct Resolution {
    /// Whose definition or declaration each one has.
    pub origins: IdVec<Global, Origin>,
    /// For each input, what its globals refer to.
    pub symbols: Vec<IdVec<Global, Global>>,
    /// For each input, which of its globals are in a comdat that an earlier input has too.
    pub dropped: Vec<IdVec<Global, bool>>,
}

pub fn resolve(parts: &[Part]) -> Result<Resolution> {
    let mut resolution = Resolution::default();
    let mut comdat_owners: HashMap<&BStr, usize> = HashMap::new();
    let mut named: HashMap<&BStr, (Global, Strength)> = HashMap::new();
    for (part, Part { module, .. }) in parts.iter().enumerate() {
        let mut is_taken = |name| *comdat_owners.entry(name).or_insert(part) != part;
        let taken: IdVec<_, bool> = module.comdats.iter().map(|name| is_taken(name.as_bstr())).collect();
        let is_dropped = |data: &GlobalData| {
            let base = if let GlobalKind::Alias { target, .. } = data.kind { &module.globals[target] } else { data };
            base.comdat.is_some_and(|comdat| taken[comdat])
        };
        let dropped: IdVec<Global, bool> = module.globals.iter().map(is_dropped).collect();
        let mut symbols = IdVec::from(Vec::with_capacity(module.globals.len()));
        for (global, data) in module.globals.entries() {
            let (origin, origins) = (Origin { part, global }, &mut resolution.origins);
            if data.linkage.is_local() {
                symbols.push(origins.add(origin));
                continue;
            }
            let strength = Strength::of(data, dropped[global]);
            let (symbol, best) = named.entry(data.name.as_bstr()).or_insert_with(|| (origins.add(origin), strength));
            let rival = origins[*symbol];
            if rival != origin {
                let clashes = strength == Strength::Strong && *best == Strength::Strong;
                check_agreement(&parts[rival.part], rival.global, data, clashes).map_err(|e| e.in_input(part))?;
            }
            if strength > *best {
                (origins[*symbol], *best) = (origin, strength);
            }
            symbols.push(*symbol);
        }
        resolution.symbols.push(symbols);
        resolution.dropped.push(dropped);
    }
    Ok(resolution)
}

fn check_agreement(earlier: &Part, rival: Global, data: &GlobalData, clashes: bool) -> Result<()> {
    let problem = if clashes {
        "is already defined in"
    } else if data.tls.is_some() != earlier.module.globals[rival].tls.is_some() {
        "is thread-local in only one of this input and"
    } else {
        return Ok(());
    };
    let other = &earlier.module.name;
    let other = if other.is_empty() { "an earlier input".into() } else { format!("the module `{other}`") };
    Err(Error::new(format!("`@{}` {problem} {other}", data.name)))
}

/// Makes `chosen` keep the promises that were given to, or by, a `rival` of the same name.
pub fn reconcile(chosen: &mut GlobalData, rival: &GlobalData) {
    if rival.visibility == Visibility::Hidden || chosen.visibility == Visibility::Default {
        chosen.visibility = rival.visibility;
    }
    if rival.unnamed_address == UnnamedAddress::No || chosen.unnamed_address == UnnamedAddress::Everywhere {
        chosen.unnamed_address = rival.unnamed_address;
    }
    chosen.used |= rival.used;
    chosen.retained |= rival.retained;
    match (chosen.linkage, rival.linkage) {
        (Linkage::Common, Linkage::Common) => chosen.align = chosen.align.max(rival.align),
        // The rival lost with its comdat, and other objects may count on its symbol.
        (Linkage::LinkOnce, _) if is_always_emitted(rival) => chosen.linkage = Linkage::Weak,
        (Linkage::LinkOnceOdr, _) if is_always_emitted(rival) => chosen.linkage = Linkage::WeakOdr,
        _ => {}
    }
    if !chosen.is_defined() {
        chosen.dso_local &= rival.dso_local;
        if let GlobalKind::Variable(variable) = &mut chosen.kind {
            variable.constant &= rival.variable().is_some_and(|other| other.constant);
        }
    }
}

fn is_always_emitted(data: &GlobalData) -> bool {
    data.is_defined() && !data.linkage.is_discardable()
}
