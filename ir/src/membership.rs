//! LLVM's type metadata: which addresses belong to which source types. [`Opcode::TypeTest`](crate::Opcode) asks about it.

use crate::{Bodies, Error, Global, Module};

/// Names a source type, alike in every module. For a type with a name it is the number that clang gives it across shared
/// libraries: the first eight bytes of the name's MD5 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeKey(pub u64);

/// One `!type` attachment: the address `offset` bytes into `global` has the type `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct TypeMember {
    pub global: Global,
    pub key: TypeKey,
    pub offset: u64,
}

/// What a module says about the types of its functions and virtual tables.
#[derive(Clone, Debug, Default)]
pub struct Membership {
    members: Vec<TypeMember>,
    /// The flag `Cross-DSO CFI`: other shared libraries ask this one about its addresses.
    pub cross_dso: bool,
    /// The flag `CFI Canonical Jump Tables` is 0: the symbol of a function stays on its body.
    pub symbols_stay: bool,
}

impl Membership {
    /// All members, sorted.
    pub fn members(&self) -> &[TypeMember] {
        &self.members
    }

    /// The members that lie in `global`.
    pub fn of(&self, global: Global) -> &[TypeMember] {
        let rest = &self.members[self.members.partition_point(|member| member.global < global)..];
        &rest[..rest.partition_point(|member| member.global == global)]
    }

    /// Adds members, in any order.
    pub fn extend(&mut self, members: impl IntoIterator<Item = TypeMember>) {
        self.members.extend(members);
        self.members.sort();
        self.members.dedup();
    }
}

impl Module {
    /// Completes [`Module::types`]. Bitcode keeps the types of a defined function at the end of its body, so reading a
    /// module leaves those out.
    pub fn load_types(&mut self, bodies: &dyn Bodies) -> Result<(), Error> {
        let mut found = Vec::new();
        for (global, data) in self.globals.entries().filter(|(_, data)| data.function().is_some() && data.is_defined())
        {
            found.extend(bodies.types(self, global).map_err(|error| error.in_function(&data.name))?);
        }
        self.types.extend(found);
        Ok(())
    }
}
