//! Joins the programs of a module with its compiled code.
//!
//! Each piece becomes the code of a private function, and each symbol a global: a label is an alias into its piece.
//! Objects and images are then made from them as from anything else.

use hardie_ir::{
    Comdat, Error, FunctionInfo, Global, GlobalData, GlobalKind, IdVec, Initializer, Linkage, Module, Signature,
    TlsModel, Type, Variable,
};
use hashbrown::HashMap;
use object::elf::{self, SectionFlags, SectionType, SymbolType};

use super::expression::fits;
use super::piece::{Field, Group, Piece};
use super::{Definition, FIRST, GLOBAL_PREFIX, Parser, PieceId, Program, Result, Symbol, SymbolData, Value};
use crate::Code;
use crate::relocation::{Kind, Relocation, Target, store};
use crate::symbol::{self, Origin};

/// Longer chains of assignments are taken for cycles.
const CHAIN_LIMIT: usize = 64;

/// What the plan must know of a piece.
#[derive(Clone, Debug)]
pub struct Placement {
    pub ty: SectionType,
    pub flags: SectionFlags,
    /// The types and sizes of symbols, which need not be in this piece.
    pub symbols: Vec<(Global, (SymbolType, u64))>,
}

/// A program with the globals that it became.
struct Unit {
    program: Program,
    /// The function of inline assembly, and its position among all functions.
    owner: Option<(Global, usize)>,
    pieces: IdVec<PieceId, Global>,
    symbols: IdVec<Symbol, Global>,
}

impl Unit {
    fn value(&self, Value { plus, minus, number, modifier }: Value) -> Value<Global> {
        let [plus, minus] = [plus, minus].map(|symbol| Some(self.symbols[symbol?]));
        Value { plus, minus, number, modifier }
    }

    fn symbols(&self) -> impl Iterator<Item = (&SymbolData, Global)> {
        self.program.symbols.iter().zip(self.symbols.iter().copied())
    }
}

/// Assembles the module's own assembly, and resolves the names in it and in the inline assembly of `functions`.
/// Call it once all functions are encoded, before an object or an image is made of them.
pub fn link_assembly(
    module: &mut Module,
    live: &mut IdVec<Global, bool>,
    functions: &mut Vec<(Global, Code)>,
) -> Result<()> {
    let mut programs = Vec::new();
    for (index, (global, code)) in functions.iter_mut().enumerate() {
        if let Some(program) = code.assembly.take() {
            programs.push((
                (*program).map_err(|error| error.in_function(&module.globals[*global].name))?,
                Some((*global, index)),
            ));
        }
    }
    if programs.is_empty() && module.assembly.is_empty() {
        return Ok(());
    }
    programs.insert(0, (Parser::module(&module.assembly)?, None));
    let mut linker = Linker::new(module, live);
    let mut units: Vec<Unit> = programs.into_iter().map(|(program, owner)| linker.declare(program, owner)).collect();
    for step in [Linker::define, Linker::settle_assignments, Linker::describe, Linker::add_versions] {
        units.iter().try_for_each(|unit| step(&mut linker, unit).map_err(|error| linker.blame(unit, error)))?;
    }
    for unit in &mut units {
        linker.place(unit, functions).map_err(|error| linker.blame(unit, error))?;
    }
    Ok(())
}

struct Linker<'a> {
    module: &'a mut Module,
    live: &'a mut IdVec<Global, bool>,
    /// The globals below this number are the IR's.
    first_new: u32,
    names: HashMap<Vec<u8>, Global>,
    comdats: HashMap<Vec<u8>, Comdat>,
    /// What was assigned to the symbols that have not become aliases.
    assigned: HashMap<Global, Value<Global>>,
    described: HashMap<Global, (SymbolType, u64)>,
}

impl<'a> Linker<'a> {
    fn new(module: &'a mut Module, live: &'a mut IdVec<Global, bool>) -> Self {
        live.resize(module.globals.len(), false);
        let listed = module.globals.entries().filter(|(_, data)| symbol::is_listed(data));
        Linker {
            first_new: module.globals.len() as u32,
            names: listed.map(|(global, data)| (data.name.to_vec(), global)).collect(),
            comdats: module.comdats.entries().map(|(comdat, name)| (name.to_vec(), comdat)).collect(),
            assigned: HashMap::new(),
            described: HashMap::new(),
            module,
            live,
        }
    }

    fn blame(&self, unit: &Unit, error: Error) -> Error {
        match unit.owner {
            Some((function, _)) => Error::new(format!("in inline assembly: {}", error.message()))
                .in_function(&self.module.globals[function].name),
            None => Error::new(format!("in module assembly: {}", error.message())),
        }
    }

    fn add(&mut self, data: GlobalData) -> Global {
        self.live.push(true);
        self.module.globals.add(data)
    }

    fn add_private(&mut self, kind: GlobalKind) -> Global {
        self.add(GlobalData { linkage: Linkage::Private, ..GlobalData::new("", kind) })
    }

    fn declare(&mut self, program: Program, owner: Option<(Global, usize)>) -> Unit {
        let function = owner.map(|owner| owner.0);
        let piece =
            |(id, piece)| function.filter(|_| id == FIRST).unwrap_or_else(|| self.declare_piece(piece, function));
        let pieces = program.pieces.entries().map(piece).collect();
        let symbols = program.symbols.iter().map(|symbol| self.declare_symbol(symbol)).collect();
        Unit { program, owner, pieces, symbols }
    }

    fn declare_piece(&mut self, piece: &Piece, function: Option<Global>) -> Global {
        let comdat = match &piece.header.group {
            Group::None => None,
            Group::Inherited => function.and_then(|function| self.module.globals[function].comdat),
            Group::Named(name) => Some(
                *self
                    .comdats
                    .entry(name.clone().into())
                    .or_insert_with(|| self.module.comdats.add(name.as_str().into())),
            ),
        };
        let signature = self.module.context.intern_signature(&Signature::new(Type::VOID, &[]));
        let global = self.add_private(GlobalKind::Function(FunctionInfo::new(signature, true)));
        let data = &mut self.module.globals[global];
        (data.section, data.comdat) = (Some(piece.header.name.as_str().into()), comdat);
        data.retained = piece.header.flags.contains(elf::SHF_GNU_RETAIN);
        global
    }

    fn declare_symbol(&mut self, symbol: &SymbolData) -> Global {
        let operand = symbol.name.strip_prefix(GLOBAL_PREFIX).and_then(|number| number.parse().ok());
        let known = operand.filter(|&number| number < self.first_new).map(Global);
        if let Some(global) =
            known.or_else(|| self.names.get(symbol.name.as_bytes()).copied().filter(|_| symbol.is_shared))
        {
            return global;
        }
        let is_temporary = !symbol.is_shared || symbol.name.starts_with(".L");
        let linkage = if is_temporary { Linkage::Private } else { Linkage::External };
        let global = self
            .add(GlobalData { linkage, ..GlobalData::new(&*symbol.name, GlobalKind::Variable(Variable::default())) });
        self.names.extend(symbol.is_shared.then(|| (symbol.name.clone().into(), global)));
        global
    }

    fn define(&mut self, unit: &Unit) -> Result<()> {
        for (symbol, global) in unit.symbols().filter(|(symbol, _)| !matches!(symbol.definition, Definition::Elsewhere))
        {
            let data = &mut self.module.globals[global];
            if self.assigned.contains_key(&global) || !symbol::is_imported(data) {
                if symbol.is_guarded {
                    continue;
                }
                return Err(Error::new(format!("`{}` is defined twice", data.name)));
            }
            data.linkage = if data.linkage == Linkage::Private { Linkage::Private } else { Linkage::Internal };
            (data.section, data.comdat, self.live[global]) = (None, None, true);
            match symbol.definition {
                Definition::Place(piece, position) => {
                    let is_thread_local = unit.program.pieces[piece].header.flags.contains(elf::SHF_TLS);
                    data.kind = GlobalKind::Alias { target: unit.pieces[piece], offset: position.fixed.into() };
                    data.tls = is_thread_local.then_some(TlsModel::GeneralDynamic);
                    self.described.insert(global, (if is_thread_local { elf::STT_TLS } else { elf::STT_NOTYPE }, 0));
                }
                Definition::Common(size, align) => {
                    let initializer = Some(Initializer::default());
                    data.kind = GlobalKind::Variable(Variable { size, initializer, ..Variable::default() });
                    (data.align, data.linkage) =
                        (align, symbol.linkage.filter(|own| own.is_local()).unwrap_or(Linkage::Common));
                }
                Definition::Value(value) => _ = self.assigned.insert(global, unit.value(value)),
                Definition::Elsewhere => {}
            }
        }
        Ok(())
    }

    /// Makes an alias of each assignment of an address in this module.
    fn settle_assignments(&mut self, unit: &Unit) -> Result<()> {
        for (symbol, global) in unit.symbols().filter(|(symbol, _)| matches!(symbol.definition, Definition::Value(_))) {
            let value = self.resolve(Value::symbol(global))?;
            let is_needed = global.0 < self.first_new || symbol.linkage.is_some_and(|linkage| !linkage.is_local());
            match value {
                Value { plus: Some(target), minus: None, modifier: None, number }
                    if !symbol::is_imported(&self.module.globals[target]) =>
                {
                    self.assigned.remove(&global);
                    let tls = self.module.globals[target].tls;
                    let data = &mut self.module.globals[global];
                    (data.kind, data.tls) = (GlobalKind::Alias { target, offset: number }, tls);
                }
                Value { plus: Some(target), minus: None, modifier: None, number: 0 } => {
                    self.module.globals[global] = self.module.globals[target].clone();
                }
                _ if is_needed => {
                    return Err(Error::unsupported(format_args!(
                        "the symbol `{}`, which is not an address,",
                        symbol.name
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn describe(&mut self, unit: &Unit) -> Result<()> {
        for (symbol, global) in unit.symbols() {
            if symbol.is_bare_operand && self.resolve(Value::symbol(global))?.constant().is_some() {
                let name = &symbol.name;
                return Err(Error::new(format!(
                    "`{name}` is a number that was not known where it is used: write `offset {name}`"
                )));
            }
            let size = symbol.size.map(|size| self.resolve(unit.value(size))).transpose()?;
            let size = size.map(|size| {
                size.constant().ok_or_else(|| Error::new(format!("the size of `{}` is no number", symbol.name)))
            });
            let data = &mut self.module.globals[global];
            data.visibility = symbol.visibility.unwrap_or(data.visibility);
            data.linkage = match (symbol.linkage, symbol::is_imported(data)) {
                (Some(Linkage::Weak), true) => Linkage::ExternWeak,
                // What `.weakref` names is weak only if nothing else does.
                (Some(Linkage::ExternWeak), true) if global.0 >= self.first_new => Linkage::ExternWeak,
                (Some(Linkage::External), false) if data.linkage.is_local() => Linkage::External,
                (Some(linkage @ (Linkage::Weak | Linkage::Internal)), false) => linkage,
                _ => data.linkage,
            };
            let GlobalKind::Alias { target, offset } = data.kind else { continue };
            if symbol.ty == Some(elf::STT_GNU_IFUNC) {
                let resolver = self.add_private(GlobalKind::Alias { target, offset });
                self.module.globals[global].kind = GlobalKind::IFunc { resolver };
            }
            let inherited = self.described.get(&global).or(self.described.get(&target)).copied();
            if inherited.is_some() || size.is_some() {
                let (ty, old_size) =
                    inherited.unwrap_or((Origin::of(self.module, global)?.symbol_type(self.module), 0));
                let ty = symbol.ty.filter(|_| ty != elf::STT_TLS).unwrap_or(ty);
                self.described.insert(global, (ty, size.transpose()?.map_or(old_size, |size| size as u64)));
            }
        }
        Ok(())
    }

    /// A version is another name of a definition, or the only name of an import.
    fn add_versions(&mut self, unit: &Unit) -> Result<()> {
        for (symbol, version) in &unit.program.versions {
            let target = unit.symbols[*symbol];
            let data = &mut self.module.globals[target];
            if symbol::is_imported(data) {
                data.name = version.replace("@@@", "@").into();
            } else if version.contains("@@@") {
                data.name = version.replace("@@@", "@@").into();
            } else {
                let alias = GlobalData::new(version.as_str(), GlobalKind::Alias { target, offset: 0 });
                let alias = GlobalData { linkage: data.linkage, visibility: data.visibility, tls: data.tls, ..alias };
                let alias = self.add(alias);
                self.described.extend(self.described.get(&target).map(|&description| (alias, description)));
            }
        }
        Ok(())
    }

    /// The function, variable or piece that `global` lies in, and its offset there.
    fn location(&self, global: Global) -> Option<(Global, i64)> {
        let origin = Origin::of(self.module, global).ok()?;
        (!origin.indirect && !symbol::is_imported(&self.module.globals[origin.base]))
            .then_some((origin.base, origin.offset))
    }

    /// Replaces assigned symbols by their values, and a difference within one piece by a number.
    fn resolve(&self, mut value: Value<Global>) -> Result<Value<Global>> {
        for _ in 0..CHAIN_LIMIT {
            let [plus, minus] = [value.plus, value.minus].map(|global| self.location(global?));
            let assigned = |global: Option<Global>| self.assigned.get(&global?).copied();
            value = match (assigned(value.plus), assigned(value.minus), plus.zip(minus)) {
                (Some(inner), ..) => Value { plus: None, ..value }.sum(inner, false)?,
                (_, Some(inner), _) => Value { minus: None, ..value }.sum(inner, true)?,
                (.., Some((end, start))) if end.0 == start.0 && value.modifier.is_none() => {
                    Value::number(value.number.wrapping_add(end.1).wrapping_sub(start.1))
                }
                _ => return Ok(value),
            };
        }
        Err(Error::new("a symbol is defined by itself, or through too many others"))
    }

    fn place(&mut self, unit: &mut Unit, functions: &mut Vec<(Global, Code)>) -> Result<()> {
        let mut order: Vec<PieceId> = unit.program.pieces.ids().collect();
        order.sort_by_key(|&id| unit.program.pieces[id].subsection);
        for id in order {
            let (global, piece) = (unit.pieces[id], &mut unit.program.pieces[id]);
            let (header, fields) = (&piece.header, std::mem::take(&mut piece.fields));
            if header.ty == elf::SHT_NOBITS && (!fields.is_empty() || piece.bytes.iter().any(|&byte| byte != 0)) {
                return Err(Error::new(format!("the section `{}` holds only zeros", header.name)));
            }
            let index = match unit.owner.filter(|_| id == FIRST) {
                Some((_, index)) => index,
                None if header.name == ".note.GNU-stack" && header.flags.contains(elf::SHF_EXECINSTR) => {
                    return Err(Error::unsupported("an executable stack"));
                }
                // Every object has this note anyway.
                None if header.name == ".note.GNU-stack" => {
                    self.live[global] = false;
                    continue;
                }
                None => {
                    let symbols = self.described.drain().collect();
                    let placement = Placement { ty: header.ty, flags: header.flags, symbols };
                    functions.push((global, Code::of_piece(std::mem::take(&mut piece.bytes), piece.align, placement)));
                    functions.len() - 1
                }
            };
            let (code, mut relocations) = (&mut functions[index].1, Vec::new());
            for field in fields {
                relocations.extend(self.fill(global, field, unit.value(field.value), code.instructions_mut())?);
            }
            code.add_relocations(&relocations);
        }
        Ok(())
    }

    /// Fills `field` of the piece `home`, or leaves it to a relocation.
    fn fill(
        &mut self,
        home: Global,
        field: Field,
        value: Value<Global>,
        bytes: &mut [u8],
    ) -> Result<Option<Relocation>> {
        let (value, offset) = (self.resolve(value)?, field.position.fixed);
        let from_field =
            |global| self.location(global).filter(|own| own.0 == home).map(|own| own.1.wrapping_sub(offset.into()));
        for data in [value.plus, value.minus].into_iter().flatten().map(|global| &self.module.globals[global]) {
            if data.linkage.is_local() && !data.is_defined() {
                return Err(Error::new(format!("the label `{}` is not defined", data.name)));
            } else if data.name == "_GLOBAL_OFFSET_TABLE_" {
                return Err(Error::unsupported("`_GLOBAL_OFFSET_TABLE_`"));
            }
        }
        let (mut kind, mut addend) = (field.kind, value.number);
        let is_absolute = |kind| matches!(kind, Kind::Absolute(_) | Kind::SignExtended);
        if let Some(minus) = value.minus {
            let start = from_field(minus).filter(|_| is_absolute(kind));
            let start = start.ok_or_else(|| Error::unsupported("a difference of addresses in two other sections"))?;
            (kind, addend) = (Kind::Relative(kind.size()), addend.wrapping_sub(start));
        }
        let is_local = |global| {
            self.module.globals[global].linkage.is_local() && value.modifier.is_none_or(|own| own == Kind::Call)
        };
        let number = match value.plus {
            None if is_absolute(kind) => addend,
            None => return Err(Error::unsupported("a distance to an absolute address")),
            Some(target) => match from_field(target).filter(|_| !is_absolute(kind) && is_local(target)) {
                Some(distance) => distance.wrapping_add(addend),
                None => {
                    let kind = self.modified(kind, value.modifier, target)?;
                    return Ok(Some(Relocation { offset, kind, target: Target::Global(target), addend }));
                }
            },
        };
        let is_signed = hardie_ir::sign_extend(number as u64, 8 * u32::from(kind.size())) == number;
        if !(is_signed || (matches!(kind, Kind::Absolute(_)) && fits(number, kind.size()))) {
            return Err(Error::new(format!("the distance or number {number} does not fit its field")));
        }
        store(&mut bytes[offset as usize..], kind.size(), number);
        Ok(None)
    }

    /// The relocation for a field of this `kind` that refers to `target` with a modifier.
    fn modified(&mut self, kind: Kind, modifier: Option<Kind>, target: Global) -> Result<Kind> {
        let Some(modifier) = modifier else { return Ok(kind) };
        let is_offset = matches!(modifier, Kind::ThreadOffset | Kind::ModuleOffset);
        let is_thread_local =
            is_offset || matches!(modifier, Kind::GotThreadOffset | Kind::GeneralDynamic | Kind::LocalDynamic);
        let data = &mut self.module.globals[target];
        if is_thread_local && !data.is_defined() {
            data.tls.get_or_insert(TlsModel::GeneralDynamic);
        }
        let suits = match kind {
            Kind::Call => modifier == Kind::Call,
            Kind::Relative(4) => !is_offset,
            // In data, `@GOTPCREL` counts from the field by itself.
            Kind::Absolute(4) | Kind::SignExtended => is_offset || modifier == Kind::Got,
            _ => false,
        };
        match suits && is_thread_local == data.tls.is_some() {
            true => Ok(modifier),
            false => Err(Error::unsupported(format_args!("the modifier of `{}` in such a place", data.name))),
        }
    }
}
