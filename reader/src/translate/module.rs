//! Builds a module from its globals, which a reader may decode in any order and on any thread.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use hardie_ir::{
    Align, Comdat, Context, DeclaredIntrinsic, Error, Features, FunctionInfo, Global, GlobalData, GlobalKind, Id,
    IdVec, Linkage, Module, Signature, Structor, Target, Type, Variable, Visibility,
};
use hashbrown::HashMap;
use rayon::prelude::*;

use super::attributes::FunctionAttributes;
use super::calls::SignatureCache;
use super::initializer::{Sum, lay_out};
use super::symbol::{Class, List, Symbol, symbol_name};
use super::{Constant, DataBudget, Form, Kind, SourceType, TypeCache, require};
use crate::{Options, Result, limits};

/// An empty module for this target, which uses the `shared` context if there is one.
pub fn start(
    options: &Options,
    shared: Option<&Arc<Context>>,
    name: &[u8],
    triple: &[u8],
    layout: &[u8],
) -> Result<Module> {
    let target = Target::from_triple(options.triple.as_deref().unwrap_or(&triple.to_str_lossy()))?;
    let align = wide_int_align(layout)?;
    let context = shared.cloned().unwrap_or_else(|| Context::new(align).into());
    require(context.wide_int_align() == align, "the data layout aligns `i128` otherwise than the first input's")?;
    Ok(Module { name: name.into(), target, context, ..Module::default() })
}

/// Checks that `layout` is one of x86-64's, and says which.
fn wide_int_align(layout: &[u8]) -> Result<Align> {
    const FIXED: &[&str] = &[
        "p:64:64", "p0:64:64", "i1:8", "i8:8", "i16:16", "i32:32", "i64:64", "f16:16", "f32:32", "f64:64", "f80:128",
        "f128:128", "v64:64", "v128:128",
    ];
    let mut align = Align::of(if layout.is_empty() { 16 } else { 8 });
    for entry in layout.split_str("-") {
        let subject = |entry: &[u8]| entry.find_byte(b':').map_or(0, |colon| colon + 1);
        let fixed =
            FIXED.iter().map(|fixed| fixed.as_bytes()).find(|fixed| entry.starts_with(&fixed[..subject(fixed)]));
        if entry == b"E" || fixed.is_some_and(|fixed| !entry.starts_with(fixed)) {
            return Err(Error::unsupported(format_args!("a data layout with `{}`", entry.as_bstr())));
        } else if entry.starts_with(b"i128:128") {
            align = Align::of(16);
        }
    }
    Ok(align)
}

/// Whether a comdat of this kind is a group. One that is never deduplicated links correctly as plain sections.
pub fn is_group(selection: &[u8]) -> Result<bool> {
    match selection {
        b"any" => Ok(true),
        b"nodeduplicate" | b"noduplicates" => Ok(false),
        _ => Err(Error::unsupported(format_args!("the comdat kind `{}`", selection.as_bstr()))),
    }
}

/// Refuses a property of a global that the IR cannot carry, such as `prefix` or `gc`.
pub fn refuse_property(name: &[u8]) -> Error {
    Error::unsupported(format_args!("`{}` on a global", name.as_bstr()))
}

/// What all kinds of global have, while one is decoded.
pub struct Header {
    /// Its `comdat` counts as the input does, and its `kind` is not set yet.
    pub data: GlobalData,
    pub align: Option<Align>,
    pub appending: bool,
    /// Whether it is in a comdat that is not a group.
    is_loose: bool,
}

/// A decoded global.
pub enum Entry {
    Global(GlobalData),
    List(List, Constant),
    Nothing,
}

type FeatureKey = (Option<Arc<str>>, Option<Arc<str>>);

/// How many globals make a job that is worth sending to another thread.
pub const GLOBALS_PER_JOB: usize = 256;

/// What one job of decoding globals works with.
pub struct Workshop<'w> {
    /// It has no globals yet.
    pub module: &'w Module,
    pub budget: &'w DataBudget,
    pub types: TypeCache,
    options: &'w Options,
    features: HashMap<FeatureKey, Features>,
    signatures: SignatureCache,
}

impl Workshop<'_> {
    /// A function without a personality. Its `signature` has its `attributes` already.
    pub fn function(
        &mut self,
        signature: &Signature,
        attributes: &FunctionAttributes,
        defined: bool,
    ) -> Result<FunctionInfo> {
        let signature = self.signatures.intern(&self.module.context, signature);
        Ok(FunctionInfo { features: self.features(attributes)?, ..FunctionInfo::new(signature, defined) })
    }

    fn features(&mut self, attributes: &FunctionAttributes) -> Result<Features> {
        let key = (attributes.cpu.clone(), attributes.features.clone());
        if let Some(&features) = self.features.get(&key) {
            return Ok(features);
        }
        let cpu = key.0.as_deref().or(self.options.cpu.as_deref()).unwrap_or_default();
        let changes = [key.1.as_deref().unwrap_or_default(), self.options.features.as_deref().unwrap_or_default()];
        let features = self.module.target.features(cpu, &changes.join(","))?;
        self.features.insert(key, features);
        Ok(features)
    }
}

/// A global, with what its reader needs to load its body. An error there refuses the body, which may never be needed.
pub type Item<D> = (Entry, Option<Result<D>>);

pub type Definitions<D> = IdVec<Global, Option<Result<D>>>;

/// Each global of the input, in the batches that they were decoded in.
pub struct Decoded<D>(Vec<Vec<Item<D>>>);

/// Calls `decode` with each index below `count`, in parallel.
pub fn decode_all<D: Send>(
    module: &Module,
    options: &Options,
    input_size: usize,
    count: usize,
    decode: impl Fn(&mut Workshop, usize) -> Result<Item<D>> + Sync,
) -> Result<Decoded<D>> {
    let budget = &DataBudget::new(input_size);
    let job = |job: usize| {
        let (types, features, signatures) = Default::default();
        let mut workshop = Workshop { module, budget, types, options, features, signatures };
        let indices = job * GLOBALS_PER_JOB..count.min((job + 1) * GLOBALS_PER_JOB);
        let mut batch = Vec::with_capacity(indices.len());
        for index in indices {
            batch.push(decode(&mut workshop, index)?);
        }
        Ok(batch)
    };
    // All jobs run to their end, so that the first error is the one reported.
    let batches: Vec<Result<_>> = (0..count.div_ceil(GLOBALS_PER_JOB)).into_par_iter().map(job).collect();
    batches.into_iter().collect::<Result<_>>().map(Decoded)
}

/// What [`assemble`] kept for the body of `global`.
pub fn definition<D>(definitions: &Definitions<D>, global: Global) -> Result<&D> {
    let definition = definitions.get(global.index()).and_then(Option::as_ref);
    definition.ok_or_else(|| Error::new("the function has no body"))?.as_ref().map_err(Error::clone)
}

impl Header {
    pub fn new(name: &[u8]) -> Self {
        let unset = GlobalKind::Label { function: Global::NONE };
        Self { data: GlobalData::new(symbol_name(name), unset), align: None, appending: false, is_loose: false }
    }

    /// Puts it in a comdat, which is `None` unless it [is a group](is_group).
    pub fn join(&mut self, comdat: Option<Comdat>) {
        (self.data.comdat, self.is_loose) = (comdat, comdat.is_none());
    }

    /// Completes a variable of type `ty`, whose size and contents are not set yet.
    pub fn variable(
        mut self,
        workshop: &Workshop,
        (symbol, ty): (Symbol, SourceType),
        mut variable: Variable,
        contents: Option<Constant>,
    ) -> Result<Entry> {
        if let Symbol::List(list) = symbol {
            return Ok(contents.map_or(Entry::Nothing, |contents| Entry::List(list, contents)));
        }
        let context = &workshop.module.context;
        require(contents.as_ref().is_none_or(|contents| contents.ty == ty.ir), "the initializer has the wrong type")?;
        if ty.kind != Kind::Opaque || contents.is_some() {
            variable.size = context.size(ty.sized()?);
            limits::OBJECT.check(variable.size)?;
            // Other modules may count on the alignment that the psABI gives to arrays.
            let is_ours =
                contents.is_some() && (self.data.linkage == Linkage::External || self.data.linkage.is_local());
            let is_large = variable.size >= 16 && is_ours && self.data.section.is_none();
            self.align.get_or_insert(context.align(ty.ir).max(Align::of(if is_large { 16 } else { 1 })));
        }
        variable.initializer = contents.map(|contents| lay_out(context, &contents, workshop.budget)).transpose()?;
        self.finish(GlobalKind::Variable(variable))
    }

    /// Completes a function.
    pub fn function(self, info: FunctionInfo, personality: Option<Constant>) -> Result<Entry> {
        let personality = match personality.map(|constant| constant.form) {
            None => None,
            Some(Form::Address(global, 0)) => Some(global),
            Some(_) => return Err(Error::unsupported("a personality that is not a function")),
        };
        self.finish(GlobalKind::Function(FunctionInfo { personality, ..info }))
    }

    /// Completes an alias or an ifunc.
    pub fn indirection(self, context: &Context, class: Class, target: &Constant) -> Result<Entry> {
        match (class, Sum::of(context, target).filter(|_| target.ty == Type::PTR)) {
            (Class::Alias, Some(Sum { plus: Some(target), minus: None, addend })) => {
                self.finish(GlobalKind::Alias { target, offset: addend })
            }
            (_, Some(Sum { plus: Some(resolver), minus: None, addend: 0 })) => {
                self.finish(GlobalKind::IFunc { resolver })
            }
            _ => Err(Error::unsupported("an alias or ifunc whose target is not the address of a global")),
        }
    }

    fn finish(mut self, kind: GlobalKind) -> Result<Entry> {
        if self.appending {
            return Err(Error::unsupported("`appending` linkage"));
        }
        let has_nul = |text: &BString| text.contains(&0);
        require(!has_nul(&self.data.name) && !self.data.section.iter().any(has_nul), "a name cannot hold a NUL byte")?;
        // Such a member is found by its section's bounds. With no group to tie it to the others, it must stay by itself.
        if self.is_loose && self.data.section.is_some() {
            (self.data.used, self.data.retained) = (true, true);
        }
        // Text leaves the keyword out where it is implied, and bitcode does not.
        let GlobalData { linkage, visibility, .. } = self.data;
        let is_hidden = visibility != Visibility::Default && linkage != Linkage::ExternWeak;
        let dso_local = self.data.dso_local || linkage.is_local() || is_hidden;
        Ok(Entry::Global(GlobalData { kind, dso_local, align: self.align.unwrap_or(Align::ONE), ..self.data }))
    }
}

/// Completes a signature with the attributes of its function or call.
pub fn apply_attributes(signature: &mut Signature, attributes: &FunctionAttributes) {
    (signature.attributes, signature.memory) = (attributes.flags, attributes.memory);
}

/// Fills `module` with its globals, and a label in each function of `labels`.
pub fn assemble<D>(
    module: &mut Module,
    decoded: Decoded<D>,
    comdats: &[&[u8]],
    labels: impl Iterator<Item = Global>,
) -> Result<Definitions<D>> {
    let count = decoded.0.iter().map(Vec::len).sum();
    let mut definitions = IdVec::from(Vec::with_capacity(count));
    module.globals.reserve(count + labels.size_hint().0);
    let (mut lists, mut groups, mut unnamed) = (Vec::new(), vec![Comdat::NONE; comdats.len()], 0);
    for (entry, definition) in decoded.0.into_iter().flatten() {
        match entry {
            Entry::Global(mut data) => {
                if let Some(comdat) = &mut data.comdat {
                    let (group, name) = (&mut groups[comdat.index()], comdats[comdat.index()]);
                    *group = group.some().unwrap_or_else(|| module.comdats.add(symbol_name(name).into()));
                    *comdat = *group;
                }
                if data.name.is_empty() && !data.linkage.is_local() {
                    unnamed += 1;
                    data.name = format!("__unnamed_{unnamed}").into();
                }
                if let (Some(intrinsic), GlobalKind::Function(info)) =
                    (DeclaredIntrinsic::named(&data.name), &mut data.kind)
                {
                    let mut signature = module.context.signature(info.signature).clone();
                    signature.attributes |= intrinsic.attributes();
                    info.signature = module.context.intern_signature(&signature);
                }
                module.globals.push(data);
                definitions.push(definition);
            }
            Entry::List(list, contents) => lists.push((list, contents)),
            Entry::Nothing => {}
        }
    }
    for function in labels {
        let label = GlobalData { linkage: Linkage::Private, ..GlobalData::new("", GlobalKind::Label { function }) };
        let label = module.globals.add(label);
        match &mut module.globals[function].kind {
            GlobalKind::Function(info) if info.defined => info.labels.push(label),
            _ => return Err(Error::new("a `blockaddress` must name a function that has a body")),
        }
    }
    shorten_aliases(module)?;
    lists.iter().try_for_each(|(list, contents)| apply_list(module, *list, contents)).map(|()| definitions)
}

/// Points every alias past the aliases behind it.
fn shorten_aliases(module: &mut Module) -> Result<()> {
    let mut chain = Vec::new();
    for mut end in module.globals.ids() {
        while let GlobalKind::Alias { target, offset } = module.globals[end].kind {
            if chain.len() > module.globals.len() {
                return Err(Error::new(format!("the alias `@{}` leads back to itself", module.globals[end].name)));
            }
            chain.push((end, offset));
            end = target;
        }
        let mut total = 0i64;
        for (alias, offset) in chain.drain(..).rev() {
            total = total.wrapping_add(offset);
            module.globals[alias].kind = GlobalKind::Alias { target: end, offset: total };
        }
    }
    for global in module.globals.ids() {
        if let GlobalKind::IFunc { resolver } = module.globals[global].kind
            && let GlobalKind::Alias { target, offset: 0 } = module.globals[resolver].kind
        {
            module.globals[global].kind = GlobalKind::IFunc { resolver: target };
        }
    }
    Ok(())
}

fn apply_list(module: &mut Module, list: List, contents: &Constant) -> Result<()> {
    let Form::Elements(elements) = &contents.form else { return Ok(()) };
    for element in elements {
        match (list, &element.form) {
            (List::Annotations, _) | (_, Form::Zero | Form::Bits(0)) => {}
            (List::Used | List::CompilerUsed, &Form::Address(global, _)) => {
                module.globals[global].used = true;
                module.globals[global].retained |= list == List::Used;
            }
            (List::Constructors, Form::Elements(fields)) => module.constructors.extend(structor(fields)?),
            (List::Destructors, Form::Elements(fields)) => module.destructors.extend(structor(fields)?),
            _ => return Err(Error::new("an `llvm.*` list holds an element of the wrong kind")),
        }
    }
    Ok(())
}

fn structor(fields: &[Constant]) -> Result<Option<Structor>> {
    let form = |index: usize| fields.get(index).map(|field| &field.form);
    let key = if let Some(&Form::Address(key, _)) = form(2) { Some(key) } else { None };
    match (form(0), form(1)) {
        (_, Some(Form::Bits(0))) => Ok(None),
        (Some(&Form::Bits(priority)), Some(&Form::Address(function, 0))) => {
            Ok(Some(Structor { priority: priority.min(Structor::DEFAULT_PRIORITY.into()) as u32, function, key }))
        }
        _ => Err(Error::new("a constructor or destructor needs a priority and a function")),
    }
}
