//! The intrinsics of the target, from the table `x86.intrinsics`. To the middle end each is an opaque operation.

use std::sync::LazyLock;

use smallvec::SmallVec;

use crate::{Context, Function, Node, Opcode, Type, Value};

/// One of the `llvm.x86.*` intrinsics that hardie compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Intrinsic(u16);

/// A parameter of an [`Intrinsic`].
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    /// Its type.
    pub ty: Type,
    /// Whether the argument must be a constant.
    pub is_immediate: bool,
}

struct Entry {
    name: &'static str,
    results: SmallVec<[Type; 2]>,
    params: SmallVec<[Parameter; 5]>,
    has_effects: bool,
    recipe: &'static str,
}

/// Sorted by name.
static TABLE: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    include_str!("x86.intrinsics")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .map(parse)
        .collect()
});

fn parse(line: &'static str) -> Entry {
    let mut columns = line.split('|').map(str::trim);
    let [name, results, params, recipe] = [(); 4].map(|()| columns.next().expect("four columns"));
    let param =
        |word: &str| Parameter { ty: parse_type(word.trim_start_matches('#')), is_immediate: word.starts_with('#') };
    Entry {
        name,
        results: results.split_whitespace().map(parse_type).collect(),
        params: params.trim_end_matches('!').split_whitespace().map(param).collect(),
        has_effects: params.ends_with('!'),
        recipe,
    }
}

fn parse_type(word: &str) -> Type {
    match word {
        _ if let Some((lanes, lane)) = word.split_once('x') => {
            parse_type(lane).vector(lanes.parse().expect("a length"))
        }
        "ptr" => Type::PTR,
        "f32" => Type::F32,
        "f64" => Type::F64,
        _ => Type::int(word[1..].parse().expect("a width")),
    }
}

impl Intrinsic {
    /// What every name starts with, after `llvm.`.
    pub const PREFIX: &str = "x86.";

    /// All of them, in the order of their names.
    pub fn all() -> impl ExactSizeIterator<Item = Intrinsic> {
        (0..TABLE.len() as u16).map(Intrinsic)
    }

    /// The one with this [name](Self::name).
    pub fn named(name: &[u8]) -> Option<Intrinsic> {
        TABLE.binary_search_by_key(&name, |entry| entry.name.as_bytes()).ok().map(|index| Intrinsic(index as u16))
    }

    /// The one that `node` applies.
    #[inline]
    pub fn of(node: &Node) -> Option<Intrinsic> {
        (Opcode::UnaryIntrinsic..=Opcode::OpaqueIntrinsic).contains(&node.opcode).then_some(Intrinsic(node.detail))
    }

    /// Its position in [`Self::all`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Its name without `llvm.x86.`.
    pub fn name(self) -> &'static str {
        TABLE[self.index()].name
    }

    /// Its name in LLVM.
    pub fn full_name(self) -> String {
        format!("llvm.{}{}", Self::PREFIX, self.name())
    }

    /// Its parameters.
    pub fn params(self) -> &'static [Parameter] {
        &TABLE[self.index()].params
    }

    /// The types of its results.
    pub(crate) fn results(self) -> &'static [Type] {
        &TABLE[self.index()].results
    }

    /// The type of its result.
    pub fn result(self, context: &Context) -> Type {
        match *self.results() {
            [] => Type::VOID,
            [only] => only,
            ref fields => context.struct_of(fields),
        }
    }

    /// How the back end does it, as the source of an expression there.
    pub fn recipe(self) -> &'static str {
        TABLE[self.index()].recipe
    }

    /// The opcode of its nodes.
    pub fn opcode(self) -> Opcode {
        match self.params().len() {
            _ if TABLE[self.index()].has_effects => Opcode::OpaqueIntrinsic,
            1 => Opcode::UnaryIntrinsic,
            2 => Opcode::BinaryIntrinsic,
            3 => Opcode::TernaryIntrinsic,
            _ => Opcode::OpaqueIntrinsic,
        }
    }

    /// A node, to be used once, that applies it to one argument for each parameter.
    pub fn node(self, function: &mut Function, arguments: &[Value]) -> Node {
        match self.opcode() {
            Opcode::OpaqueIntrinsic => function.list_node(Opcode::OpaqueIntrinsic, arguments),
            opcode => Node::new(opcode, arguments),
        }
        .with_detail(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_found_by_its_name() {
        Intrinsic::all().for_each(|own| assert_eq!(Intrinsic::named(own.name().as_bytes()), Some(own)));
        assert_eq!(Intrinsic::named(b"sse2.pshuf"), None);
    }
}
