//! What the name of each global stands for.
//!
//! Globals are numbered variables first, then functions, aliases, ifuncs and labels, so that text and bitcode agree.
//! LLVM's special lists get no number, and neither do intrinsics that are expanded here.

use hardie_ir::{DeclaredIntrinsic, Error, Global, Id};
use hashbrown::HashMap;

use super::Intrinsic;
use crate::Result;

/// A kind of global. Declarations and definitions are those of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Variable,
    Declaration,
    Definition,
    Alias,
    IFunc,
}

impl Class {
    /// Globals are numbered by this, and then as they come in the input.
    pub fn order(self) -> u8 {
        match self {
            Self::Variable => 0,
            Self::Declaration | Self::Definition => 1,
            Self::Alias => 2,
            Self::IFunc => 3,
        }
    }
}

/// What the name of a global stands for.
#[derive(Clone, Copy)]
pub enum Symbol {
    Global(Global),
    /// A second declaration of one symbol, through the prefix that turns off mangling.
    Duplicate(Global),
    Intrinsic(Intrinsic),
    List(List),
}

/// An `appending` variable that LLVM gives a meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    Used,
    CompilerUsed,
    Constructors,
    Destructors,
    Annotations,
}

impl Symbol {
    /// Whether it is an intrinsic that is not supported.
    pub fn is_refused(self) -> bool {
        matches!(self, Self::Intrinsic(Intrinsic::Unsupported))
    }

    /// The global whose address this is.
    #[inline]
    pub fn global(self) -> Result<Global> {
        match self {
            Self::Global(global) | Self::Duplicate(global) => Ok(global),
            _ => Err(Error::new("the address of an `llvm.*` symbol cannot be taken")),
        }
    }
}

const VERBATIM: &[u8] = b"\x01";

/// The symbol of each name, and how many globals there are. The names come in the order of their numbers.
pub fn number(names: &[(&[u8], Class)]) -> (Vec<Symbol>, usize) {
    let mut owners: HashMap<&[u8], usize> = HashMap::new();
    let has_verbatim = names.iter().any(|(name, _)| name.starts_with(VERBATIM));
    for (index, &(name, class)) in names.iter().enumerate().filter(|(_, (name, _))| has_verbatim && !name.is_empty()) {
        let owner = owners.entry(symbol_name(name)).or_insert(index);
        if class != Class::Declaration {
            *owner = index;
        }
    }
    let (mut count, mut duplicates) = (0, Vec::new());
    let symbol = |(index, &(name, class)): (usize, &(&[u8], Class))| {
        if let Some(special) = name.strip_prefix(b"llvm.").and_then(|rest| special(rest, class))
            && DeclaredIntrinsic::named(name).is_none()
        {
            return special;
        }
        match owners.get(symbol_name(name)) {
            Some(&owner) if owner != index && class == Class::Declaration => duplicates.push((index, owner)),
            _ => count += 1,
        }
        Symbol::Global(Global::new(count.max(1) - 1))
    };
    let mut symbols: Vec<Symbol> = names.iter().enumerate().map(symbol).collect();
    for (index, owner) in duplicates {
        symbols[index] = symbols[owner].global().map_or(Symbol::Intrinsic(Intrinsic::Unsupported), Symbol::Duplicate);
    }
    (symbols, count)
}

fn special(name: &[u8], class: Class) -> Option<Symbol> {
    Some(match (class, name) {
        (Class::Declaration, _) => Symbol::Intrinsic(Intrinsic::named(name)),
        (Class::Variable, b"used") => Symbol::List(List::Used),
        (Class::Variable, b"compiler.used") => Symbol::List(List::CompilerUsed),
        (Class::Variable, b"global_ctors") => Symbol::List(List::Constructors),
        (Class::Variable, b"global_dtors") => Symbol::List(List::Destructors),
        (Class::Variable, b"global.annotations") => Symbol::List(List::Annotations),
        _ => return None,
    })
}

pub(super) fn symbol_name(name: &[u8]) -> &[u8] {
    name.strip_prefix(VERBATIM).unwrap_or(name)
}
