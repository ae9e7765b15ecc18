//! What can be said of a symbol.

use hardie_ir::{self as ir, Align, Attributes, Linkage, Structor, Visibility};

use super::module::{State, check_name};
use super::{Call, Checked, Function, Global, Module, Signature, Type, require};

/// Something to say of a symbol, with [`Module::set`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// No other module sees it, so the optimizer may inline it and drop it.
    Internal,
    /// It is not exported from the executable or library that it is linked into.
    Hidden,
    /// Another definition may replace it. Without a definition, its address is null if nothing provides it.
    Weak,
    /// Other modules may define the same thing, as with an instance of a generic function. The linker keeps one.
    /// It is dropped if its own module does not use it, and in a JIT each module has its own.
    Shared,
    /// It is kept even if nothing refers to it.
    Keep,
    /// It goes in this section.
    Section(&'a str),
    /// It is aligned to at least this power of two.
    Align(u32),
    /// The function is inlined at every level of optimization.
    AlwaysInline,
    /// The function is never inlined.
    NeverInline,
    /// The function is seldom called.
    Cold,
    /// The function never returns. It may unwind.
    NoReturn,
    /// The function never unwinds.
    NoUnwind,
    /// The function may return twice. C's `setjmp`, `vfork` and their like have this from the start.
    ReturnsTwice,
    /// The function is not the C library's one of the same name.
    NoBuiltin,
    /// The function keeps a frame pointer.
    FramePointer,
    /// The function may use these CPU features too, such as `+avx2,+fma`.
    Features(&'a str),
    /// This routine decides which exceptions the function's landing pads catch.
    Personality(Function),
    /// The function, a `fn()`, runs before `main`.
    Constructor,
    /// The function, a `fn()`, runs at exit.
    Destructor,
}

impl Module {
    /// Gives `symbol` an attribute. This may come before or after its definition.
    #[track_caller]
    pub fn set(&self, symbol: impl Into<Global>, attribute: Attribute) {
        let (symbol, call) = (symbol.into(), Call::here("set"));
        _ = self.attempt(call, |state| state.set(symbol, attribute, call));
    }
}

impl State {
    fn set(&mut self, symbol: Global, attribute: Attribute, call: Call) -> Checked<()> {
        let global = self.own(symbol)?;
        let data = &mut self.module.globals[global];
        require!(!data.name.is_empty(), "a string or a label takes no attributes");
        match attribute {
            Attribute::Internal | Attribute::Shared => {
                self.set_linkage(global, attribute)?;
                self.symbols.0[global].restricted = Some(call);
            }
            Attribute::Weak => self.set_linkage(global, attribute)?,
            Attribute::Hidden if data.linkage.is_local() => {}
            Attribute::Hidden => data.visibility = Visibility::Hidden,
            Attribute::Keep => (data.used, data.retained) = (true, true),
            Attribute::Section(name) => {
                check_name(name)?;
                data.section = Some(name.into());
            }
            Attribute::Align(bytes) => {
                require!(bytes.is_power_of_two(), "the alignment {bytes} is not a power of two");
                data.align = data.align.max(Align::of(bytes.into()));
            }
            Attribute::AlwaysInline => self.add_attributes(global, Attributes::ALWAYS_INLINE)?,
            Attribute::NeverInline => self.add_attributes(global, Attributes::NO_INLINE)?,
            Attribute::Cold => self.add_attributes(global, Attributes::COLD)?,
            Attribute::NoReturn => self.add_attributes(global, Attributes::NO_RETURN)?,
            Attribute::NoUnwind => self.add_attributes(global, Attributes::NO_UNWIND)?,
            Attribute::ReturnsTwice => self.add_attributes(global, Attributes::RETURNS_TWICE)?,
            Attribute::NoBuiltin => self.add_attributes(global, Attributes::NO_BUILTIN)?,
            Attribute::FramePointer => self.add_attributes(global, Attributes::FRAME_POINTER)?,
            Attribute::Features(list) => {
                let features = self.module.target.features("", list).map_err(|error| error.to_string())?;
                self.info(global)?.features.0 |= features.0;
            }
            Attribute::Personality(routine) => self.info(global)?.personality = Some(self.own(routine)?),
            Attribute::Constructor | Attribute::Destructor => self.add_structor(global, attribute)?,
        }
        Ok(())
    }

    fn add_structor(&mut self, function: ir::Global, attribute: Attribute) -> Checked<()> {
        let wanted = Signature::new(&[], Type::VOID);
        require!(self.symbols.signature(function) == Some(&wanted), "the attribute applies only to a `{wanted}`");
        let (list, index) = match attribute {
            Attribute::Constructor => (&mut self.module.constructors, 0),
            _ => (&mut self.module.destructors, 1),
        };
        if !std::mem::replace(&mut self.symbols.0[function].is_structor[index], true) {
            list.push(Structor { priority: Structor::DEFAULT_PRIORITY, function, key: None });
        }
        Ok(())
    }

    fn set_linkage(&mut self, global: ir::Global, attribute: Attribute) -> Checked<()> {
        let data = &mut self.module.globals[global];
        let linkage = match attribute {
            Attribute::Internal => Linkage::Internal,
            Attribute::Weak => Linkage::Weak,
            _ => Linkage::LinkOnceOdr,
        };
        let is_open = data.linkage == Linkage::External || data.linkage == linkage;
        require!(is_open, "`{}` can be only one of internal, weak and shared", data.name);
        data.linkage = linkage;
        match linkage {
            Linkage::Internal => data.visibility = Visibility::Default,
            Linkage::LinkOnceOdr => _ = data.comdat.get_or_insert_with(|| self.module.comdats.add(data.name.clone())),
            _ => {}
        }
        Ok(())
    }

    pub fn add_attributes(&mut self, global: ir::Global, attributes: Attributes) -> Checked<()> {
        let old = self.info(global)?.signature;
        let mut signature = self.module.context.signature(old).clone();
        signature.attributes |= attributes;
        let contradicts = signature.attributes.contains(Attributes::ALWAYS_INLINE | Attributes::NO_INLINE);
        require!(!contradicts, "a function cannot be inlined both always and never");
        self.info(global)?.signature = self.module.context.intern_signature(&signature);
        Ok(())
    }
}
