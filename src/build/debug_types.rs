//! How a debugger is to show types and globals.

use hardie_ir::debug::names::FULL_DEBUG;
use hardie_ir::debug::{DebugNode, Entry, Field, Flag, Key, Kind, Metadata};
use hashbrown::HashMap;

use super::module::State;
use super::types::{self, Form};
use super::{Call, Checked, Global, Module, Owner, Type, require};

const DWARF_VERSION: u16 = 5;

/// A [`Type`] with names. Any `Type` converts to one, whose fields are called `_0`, `_1` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugType {
    ty: Type,
    description: Description,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Description {
    Plain,
    Character,
    Node(DebugNode, Owner),
}

impl DebugType {
    /// A `u8` that is shown as a character, and a pointer to which as a string.
    pub const CHAR: DebugType = DebugType { ty: Type::U8, description: Description::Character };

    /// The type that it describes.
    pub fn ty(self) -> Type {
        self.ty
    }
}

impl From<Type> for DebugType {
    fn from(ty: Type) -> DebugType {
        DebugType { ty, description: Description::Plain }
    }
}

/// The nodes that are made once for each module.
#[derive(Default)]
pub(super) struct Descriptions {
    files: HashMap<Box<str>, DebugNode>,
    plain: HashMap<Type, DebugNode>,
    character: Option<DebugNode>,
    /// Each named struct, and whether it has its fields.
    structs: HashMap<(Box<str>, Type), (DebugNode, bool)>,
}

pub(super) fn text(name: &str) -> Checked<Field<'_>> {
    require!(!name.contains('\0'), "a name cannot hold a zero byte");
    Ok(if name.is_empty() { Field::None } else { Field::Text(name.as_bytes()) })
}

pub(super) fn number(number: impl Into<u64>) -> Field<'static> {
    Field::Number(number.into())
}

fn tag(tag: gimli::DwTag) -> (Key, Field<'static>) {
    (Key::Tag, number(tag.0))
}

fn size(ty: Type) -> (Key, Field<'static>) {
    (Key::Size, number(8 * ty.size()))
}

pub(super) fn list(metadata: &Metadata, nodes: impl IntoIterator<Item = DebugNode>) -> Field<'static> {
    Field::Node(metadata.add(Entry::list(Kind::List, &nodes.into_iter().map(Field::Node).collect::<Vec<_>>())))
}

fn basic(ty: Type, name: &str, encoding: gimli::DwAte) -> Entry {
    let name = (Key::Name, Field::Text(name.as_bytes()));
    Entry::new(Kind::BasicType, &[tag(gimli::DW_TAG_base_type), name, size(ty), (Key::Encoding, number(encoding.0))])
}

fn pointer(target: DebugNode) -> Entry {
    Entry::new(
        Kind::DerivedType,
        &[tag(gimli::DW_TAG_pointer_type), (Key::BaseType, Field::Node(target)), size(Type::PTR)],
    )
}

fn array(metadata: &Metadata, ty: Type, element: DebugNode, count: u64) -> Entry {
    let range = metadata.add(Entry::new(Kind::Subrange, &[(Key::Count, Field::Integer(64, count.into()))]));
    let flags = (Key::Flags, if ty.is_aggregate() { Field::None } else { number(Flag::Vector as u64) });
    let contents = [(Key::BaseType, Field::Node(element)), (Key::Elements, list(metadata, [range]))];
    Entry::new(Kind::CompositeType, &[tag(gimli::DW_TAG_array_type), size(ty), flags, contents[0], contents[1]])
}

/// The struct or union `ty`, which is the node `own`. Without `members` it is only declared.
fn record(metadata: &Metadata, own: DebugNode, name: Field, ty: Type, members: Option<&[(Field, DebugNode)]>) -> Entry {
    let member = |(index, &(name, described)): (usize, &(Field, DebugNode))| {
        let (field, offset) = ty.field(index).expect("the fields are counted");
        let (scope, base) = ((Key::Scope, Field::Node(own)), (Key::BaseType, Field::Node(described)));
        let fields =
            [tag(gimli::DW_TAG_member), (Key::Name, name), scope, base, size(field), (Key::Offset, number(8 * offset))];
        metadata.add(Entry::new(Kind::DerivedType, &fields))
    };
    let contents = match members {
        Some(members) => (Key::Elements, list(metadata, members.iter().enumerate().map(member))),
        None => (Key::Flags, number(Flag::Declaration as u64)),
    };
    let is_union = matches!(ty.kind(), types::Kind::Record { form: Form::Union, .. });
    let sort = tag(if is_union { gimli::DW_TAG_union_type } else { gimli::DW_TAG_structure_type });
    Entry::new(Kind::CompositeType, &[sort, (Key::Name, name), size(ty), contents])
}

/// Debug information. Functions are described by their [builders](super::Builder::debug_function).
impl Module {
    /// Names the struct or union `ty` and each of its fields.
    #[track_caller]
    pub fn debug_struct(&self, name: &str, ty: Type, fields: &[(&str, DebugType)]) -> DebugType {
        self.describe(Call::here("debug_struct"), ty, |state| {
            let (own, is_complete) = state.named_struct(name, ty)?;
            require!(ty.field(fields.len()).is_none(), "`{ty}` has more than {} fields", fields.len());
            let member =
                |(index, &(name, described))| Ok((text(name)?, state.node_for(described, ty.checked_field(index)?.0)?));
            let members = fields.iter().enumerate().map(member).collect::<Checked<Vec<_>>>()?;
            let metadata = &state.module.context.metadata;
            let node = if is_complete { metadata.reserve() } else { own };
            metadata.define(node, record(metadata, node, text(name)?, ty, Some(&members)));
            state.descriptions.structs.insert((name.into(), ty), (node, true));
            Ok(node)
        })
    }

    /// The struct or union that [`debug_struct`](Self::debug_struct) describes, perhaps later. With this, it can point
    /// to itself.
    #[track_caller]
    pub fn debug_declare(&self, name: &str, ty: Type) -> DebugType {
        self.describe(Call::here("debug_declare"), ty, |state| Ok(state.named_struct(name, ty)?.0))
    }

    /// An address at which a debugger finds a `target`.
    #[track_caller]
    pub fn debug_pointer(&self, target: impl Into<DebugType>) -> DebugType {
        let target = target.into();
        self.describe(Call::here("debug_pointer"), Type::PTR, |state| {
            state.node(target).map(|node| state.add_node(pointer(node)))
        })
    }

    /// `element[count]`.
    #[track_caller]
    pub fn debug_array(&self, element: impl Into<DebugType>, count: u64) -> DebugType {
        let element = element.into();
        let ty = Type::array(element.ty, count);
        self.describe(Call::here("debug_array"), ty, |state| {
            let element = ty.check_storable().and_then(|()| state.node(element))?;
            Ok(state.add_node(array(&state.module.context.metadata, ty, element, count)))
        })
    }

    /// The integer type `ty`, with names for some of its values.
    #[track_caller]
    pub fn debug_enum(&self, name: &str, ty: Type, values: &[(&str, i64)]) -> DebugType {
        self.describe(Call::here("debug_enum"), ty, |state| {
            require!(ty.is_int(), "`{ty}` is not an integer type");
            let base = (Key::BaseType, Field::Node(state.node(ty.into())?));
            let enumerator = |&(name, value): &(&str, i64)| {
                let fields = [
                    (Key::Name, text(name)?),
                    (Key::Value, Field::Integer(64, value.into())),
                    (Key::IsUnsigned, number(!ty.is_signed())),
                ];
                Ok(state.add_node(Entry::new(Kind::Enumerator, &fields)))
            };
            let elements =
                list(&state.module.context.metadata, values.iter().map(enumerator).collect::<Checked<Vec<_>>>()?);
            let fields = [
                tag(gimli::DW_TAG_enumeration_type),
                (Key::Name, text(name)?),
                size(ty),
                base,
                (Key::Elements, elements),
            ];
            Ok(state.add_node(Entry::new(Kind::CompositeType, &fields)))
        })
    }

    /// Another name for `original`.
    #[track_caller]
    pub fn debug_alias(&self, name: &str, original: impl Into<DebugType>) -> DebugType {
        let original = original.into();
        self.describe(Call::here("debug_alias"), original.ty, |state| {
            let fields = [
                tag(gimli::DW_TAG_typedef),
                (Key::Name, text(name)?),
                (Key::BaseType, Field::Node(state.node(original)?)),
            ];
            Ok(state.add_node(Entry::new(Kind::DerivedType, &fields)))
        })
    }

    /// Shows the data `global` as the variable `name`, which is declared on `line` of the file `path`.
    #[track_caller]
    pub fn debug_global(&self, global: Global, name: &str, ty: impl Into<DebugType>, path: &str, line: u32) {
        let ty = ty.into();
        _ = self.attempt(Call::here("debug_global"), |state| {
            let global = state.own(global)?;
            require!(state.module.globals[global].variable().is_some(), "the symbol is not data");
            let fields = [
                (Key::Name, text(name)?),
                (Key::Scope, Field::Node(state.unit(path)?)),
                (Key::File, Field::Node(state.file(path)?)),
                (Key::Line, number(line)),
                (Key::Type, Field::Node(state.node_for(ty, ty.ty)?)),
                (Key::IsLocal, number(false)),
                (Key::IsDefinition, number(true)),
            ];
            let (variable, place) = (Entry::new(Kind::GlobalVariable, &fields), Entry::list(Kind::Expression, &[]));
            let parts = [(Key::Variable, variable), (Key::Expression, place)]
                .map(|(key, part)| (key, Field::Node(state.add_node(part))));
            let described = state.add_node(Entry::new(Kind::GlobalExpression, &parts));
            state.module.debug.variables.push((global, described));
            Ok(())
        });
    }

    fn describe(&self, call: Call, ty: Type, make: impl FnOnce(&mut State) -> Checked<DebugNode>) -> DebugType {
        let made = self.attempt(call, |state| Ok(Description::Node(make(state)?, state.owner)));
        DebugType { ty, description: made.unwrap_or(Description::Plain) }
    }
}

impl State {
    pub fn add_node(&self, entry: Entry) -> DebugNode {
        self.module.context.metadata.add(entry)
    }

    /// A relative path starts from the working directory.
    pub fn file(&mut self, path: &str) -> Checked<DebugNode> {
        if let Some(&known) = self.descriptions.files.get(path) {
            return Ok(known);
        }
        require!(!path.is_empty(), "the path is empty");
        let directory =
            std::env::current_dir().map_err(|error| format!("the working directory is unknown: {error}"))?;
        let fields =
            [(Key::Filename, text(path)?), (Key::Directory, Field::Text(directory.as_os_str().as_encoded_bytes()))];
        let file = self.add_node(Entry::new(Kind::File, &fields));
        self.descriptions.files.insert(path.into(), file);
        Ok(file)
    }

    /// The module's one unit. It is named after the module, or if that has no name after `path`.
    pub fn unit(&mut self, path: &str) -> Checked<DebugNode> {
        if self.module.debug.units.is_empty() {
            let name = self.module.name.to_string();
            let fields = [
                (Key::Language, number(gimli::DW_LANG_C11.0)),
                (Key::File, Field::Node(self.file(if name.is_empty() { path } else { &name })?)),
                (Key::Producer, text(concat!("hardie ", env!("CARGO_PKG_VERSION")))?),
                (Key::EmissionKind, number(FULL_DEBUG)),
                (Key::Globals, Field::Node(self.module.context.metadata.reserve())),
            ];
            let unit = self.add_node(Entry::new(Kind::CompileUnit, &fields));
            (self.module.debug.units, self.module.debug.version) = (vec![unit], DWARF_VERSION);
        }
        Ok(self.module.debug.units[0])
    }

    fn named_struct(&mut self, name: &str, ty: Type) -> Checked<(DebugNode, bool)> {
        text(name)?;
        require!(matches!(ty.kind(), types::Kind::Record { .. }), "`{ty}` is not a struct or a union");
        let reserve = || (self.module.context.metadata.reserve(), false);
        Ok(*self.descriptions.structs.entry((name.into(), ty)).or_insert_with(reserve))
    }

    /// Lists the globals in the unit, and leaves the structs that never got their fields as declarations.
    pub fn finish_descriptions(&self) {
        let (metadata, debug) = (&self.module.context.metadata, &self.module.debug);
        let Some(&unit) = debug.units.first() else { return };
        let globals: Vec<Field> = debug.variables.iter().map(|&(_, node)| Field::Node(node)).collect();
        metadata.define(metadata.get(unit).node(Key::Globals), Entry::list(Kind::List, &globals));
        for ((name, ty), &(node, _)) in self.descriptions.structs.iter().filter(|(_, (_, is_complete))| !is_complete) {
            metadata.define(node, record(metadata, node, Field::Text(name.as_bytes()), *ty, None));
        }
    }

    /// The node of `described`, which must describe values of type `ty`.
    pub fn node_for(&mut self, described: DebugType, ty: Type) -> Checked<DebugNode> {
        ty.check_storable()?;
        require!(described.ty == ty, "the debug type describes `{}`, not `{ty}`", described.ty);
        self.node(described)
    }

    /// `void` has no node.
    pub fn node(&mut self, DebugType { ty, description }: DebugType) -> Checked<DebugNode> {
        match description {
            Description::Node(node, owner) => {
                require!(owner == self.owner, "the debug type belongs to another module");
                Ok(node)
            }
            Description::Character => {
                let make = || self.module.context.metadata.add(basic(ty, "char", gimli::DW_ATE_unsigned_char));
                Ok(*self.descriptions.character.get_or_insert_with(make))
            }
            Description::Plain if ty == Type::VOID => Ok(DebugNode::NONE),
            Description::Plain => ty.check_storable().map(|()| self.plain_node(ty)),
        }
    }

    fn plain_node(&mut self, ty: Type) -> DebugNode {
        let (metadata, known, mut pending) = (&self.module.context.metadata, &mut self.descriptions.plain, Vec::new());
        let mut claim = |ty, pending: &mut Vec<_>| {
            *known.entry(ty).or_insert_with(|| {
                pending.push((ty, metadata.reserve()));
                pending[pending.len() - 1].1
            })
        };
        let whole = claim(ty, &mut pending);
        while let Some((ty, node)) = pending.pop() {
            let entry = match ty.kind() {
                types::Kind::Pointer => pointer(DebugNode::NONE),
                &types::Kind::Vector { lane, lanes } => array(metadata, ty, claim(lane, &mut pending), lanes.into()),
                &types::Kind::Array { element, count } => array(metadata, ty, claim(element, &mut pending), count),
                types::Kind::Record { fields, .. } => {
                    let names: Vec<String> = (0..fields.len()).map(|index| format!("_{index}")).collect();
                    let members = names
                        .iter()
                        .zip(fields)
                        .map(|(name, field)| (Field::Text(name.as_bytes()), claim(field.0, &mut pending)));
                    record(metadata, node, Field::None, ty, Some(&members.collect::<Vec<_>>()))
                }
                types::Kind::Bool => basic(ty, "bool", gimli::DW_ATE_boolean),
                // Debuggers tell the two types of sixteen bytes apart by their names.
                types::Kind::Float if ty == Type::F80 => basic(ty, "long double", gimli::DW_ATE_float),
                types::Kind::Float if ty == Type::F128 => basic(ty, "__float128", gimli::DW_ATE_float),
                types::Kind::Float => basic(ty, &ty.to_string(), gimli::DW_ATE_float),
                _ => basic(
                    ty,
                    &ty.to_string(),
                    if ty.is_signed() { gimli::DW_ATE_signed } else { gimli::DW_ATE_unsigned },
                ),
            };
            metadata.define(node, entry);
        }
        whole
    }
}
