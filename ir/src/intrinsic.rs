//! The intrinsics of the target, from the table `x86.intrinsics`. To the middle end each is an opaque operation.

use std::sync::{LazyLock, OnceLock};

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

/// A line of the table. A module uses few, so the columns after the name are parsed when they are first needed.
struct Row {
    name: &'static str,
    columns: &'static str,
    entry: OnceLock<Box<Entry>>,
}

struct Entry {
    results: SmallVec<[Type; 2]>,
    params: SmallVec<[Parameter; 5]>,
    has_effects: bool,
    recipe: &'static str,
}

/// Sorted by name.
static TABLE: LazyLock<Vec<Row>> = LazyLock::new(|| {
    include_str!("x86.intrinsics")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .map(|line| line.split_once('|').expect("four columns"))
        .map(|(name, columns)| Row { name: name.trim_ascii_end(), columns, entry: OnceLock::new() })
        .collect()
});

fn parse(columns: &'static str) -> Entry {
    let mut columns = columns.split('|').map(str::trim);
    let [results, params, recipe] = [(); 3].map(|()| columns.next().expect("four columns"));
    let param =
        |word: &str| Parameter { ty: parse_type(word.trim_start_matches('#')), is_immediate: word.starts_with('#') };
    Entry {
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
        TABLE.binary_search_by_key(&name, |row| row.name.as_bytes()).ok().map(|index| Intrinsic(index as u16))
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

    fn entry(self) -> &'static Entry {
        let row = &TABLE[self.index()];
        row.entry.get_or_init(|| parse(row.columns).into())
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
        &self.entry().params
    }

    /// The types of its results.
    pub(crate) fn results(self) -> &'static [Type] {
        &self.entry().results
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
        self.entry().recipe
    }

    /// The opcode of its nodes.
    pub fn opcode(self) -> Opcode {
        match self.params().len() {
            _ if self.entry().has_effects => Opcode::OpaqueIntrinsic,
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
