//! Alias scopes: promises like those of `noalias` parameters, for a part of a function.
//!
//! A function numbers its scopes from 0 to 63, so a set of them is a mask. Each time a `ScopeStart` runs, it begins a new
//! instance of its scopes. Within one instance, an access inside a scope does not conflict with one outside it. Nothing
//! is promised between instances, nor by a scope that no `ScopeStart` names.
//!
//! The scopes of an access are part of its [`AliasType`]. So whatever keeps, merges or drops access types correctly does
//! the same for scopes.

use crate::{AliasType, AliasTypeData, Context, Facts, Function, Opcode, Value};

/// Where an access stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scopes {
    /// `!alias.scope`.
    pub inside: u64,
    /// `!noalias`.
    pub outside: u64,
}

impl Scopes {
    /// How many scopes a function can have.
    pub const CAPACITY: u32 = u64::BITS;

    /// The scopes that part the two accesses.
    #[inline]
    pub fn separating(self, other: Scopes) -> u64 {
        self.inside & other.outside | self.outside & other.inside
    }

    /// Each of the two sets, passed through `change`.
    pub fn map(self, change: impl Fn(u64) -> u64) -> Scopes {
        Scopes { inside: change(self.inside), outside: change(self.outside) }
    }

    /// The numbers of the scopes in `set`, ascending.
    pub fn numbers(set: u64) -> impl Iterator<Item = u32> + Clone {
        let rests = std::iter::successors(Some(set), |&rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros)
    }
}

impl Context {
    /// The front end's type in the alias type of an access, and its scopes.
    #[inline]
    pub fn split_scopes(&self, alias_type: Option<AliasType>) -> (Option<AliasType>, Scopes) {
        match alias_type.map(|id| self.alias_type(id)) {
            Some(data) if data.scopes != Scopes::default() => (data.parent, data.scopes),
            _ => (alias_type, Scopes::default()),
        }
    }
}

impl Function {
    /// The scopes of any value. Only loads and stores have some.
    #[inline]
    pub fn scopes(&self, context: &Context, value: Value) -> Scopes {
        match self.opcode(value) {
            Opcode::Load | Opcode::Store => context.split_scopes(self.facts(value).alias_type).1,
            _ => Scopes::default(),
        }
    }

    /// Replaces the scopes of a `Load` or `Store`.
    pub fn set_scopes(&mut self, context: &Context, access: Value, scopes: Scopes) {
        let facts = self.facts(access);
        let (parent, old) = context.split_scopes(facts.alias_type);
        if scopes != old {
            let scoped = || context.intern_alias_type(&AliasTypeData { name: Box::default(), parent, scopes });
            let alias_type = if scopes == Scopes::default() { parent } else { Some(scoped()) };
            self.set_facts(access, Facts { alias_type, ..facts });
        }
    }

    /// Each `ScopeStart`, with its scopes.
    pub fn scope_starts(&self) -> impl Iterator<Item = (Value, u64)> {
        self.values_with([Opcode::ScopeStart]).map(|start| (start, self.stored(start).bits()))
    }

    /// The scopes that exactly one `ScopeStart` names.
    pub fn uncopied_scopes(&self) -> u64 {
        let (any, repeated) =
            self.scope_starts().fold((0, 0), |(any, repeated), (_, set)| (any | set, repeated | any & set));
        any & !repeated
    }
}
