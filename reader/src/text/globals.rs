//! Variables, aliases, ifuncs, and the headers of functions.

use hardie_ir::{Linkage, Signature, SignatureId, TlsModel, Type, UnnamedAddress, Variable, Visibility};

use super::cursor::Name;
use super::outline::Entity;
use super::parser::Parser;
use crate::Result;
use crate::translate::Constant;
use crate::translate::attributes::{FunctionAttributes, refuse_attribute};
use crate::translate::metadata::{NodeId, check_global_attachment};
use crate::translate::module::{Entry, Header, Item, Workshop, apply_attributes, refuse_property};
use crate::translate::symbol::{Class, Symbol};

/// What loading a body needs from its header.
pub struct Definition<'a> {
    pub signature: SignatureId,
    /// Each parameter's name if it has one, and its place.
    pub parameters: Box<[(Option<Name<'a>>, usize)]>,
    pub start: usize,
    pub end: usize,
    pub subprogram: Option<NodeId>,
    /// The blocks whose addresses are taken, with their labels and where that is first done.
    pub labels: Vec<(Name<'a>, hardie_ir::Global, usize)>,
}

impl<'a> Parser<'_, 'a> {
    /// Decodes `entity`, at whose start the parser stands.
    pub fn entity(
        &mut self,
        entity: &Entity<'a>,
        symbol: Symbol,
        workshop: &mut Workshop,
    ) -> Result<Item<Definition<'a>>> {
        let result = match (entity.class, symbol) {
            // Its signature may have types that no other function can, and each call repeats it.
            (_, Symbol::Intrinsic(_) | Symbol::Duplicate(_)) => return Ok((Entry::Nothing, None)),
            (Class::Declaration | Class::Definition, _) => self.function(entity, workshop),
            (Class::Variable, _) => self.variable(symbol, workshop).map(|entry| (entry, None)),
            (class, _) => self.indirection(class).map(|entry| (entry, None)),
        };
        let result = self.blame(entity.start, result)?;
        match (self.at == entity.header_end, entity.class) {
            (true, _) => Ok(result),
            (false, Class::Definition) => Err(self.expected("an attribute or `{`")),
            (false, _) => Err(self.expected("an attribute, or the next declaration")),
        }
    }

    /// Takes the keywords that come before a global's type, and says whether they declare it external.
    fn qualifiers(&mut self, header: &mut Header) -> Result<bool> {
        let (data, mut is_external) = (&mut header.data, false);
        loop {
            let word = self.word();
            match word {
                b"private" => data.linkage = Linkage::Private,
                b"internal" => data.linkage = Linkage::Internal,
                b"available_externally" => data.linkage = Linkage::AvailableExternally,
                b"linkonce" => data.linkage = Linkage::LinkOnce,
                b"linkonce_odr" => data.linkage = Linkage::LinkOnceOdr,
                b"weak" => data.linkage = Linkage::Weak,
                b"weak_odr" => data.linkage = Linkage::WeakOdr,
                b"common" => data.linkage = Linkage::Common,
                b"extern_weak" => (data.linkage, is_external) = (Linkage::ExternWeak, true),
                b"external" => is_external = true,
                b"appending" => header.appending = true,
                b"dso_local" => data.dso_local = true,
                b"hidden" => data.visibility = Visibility::Hidden,
                b"protected" => data.visibility = Visibility::Protected,
                b"unnamed_addr" => data.unnamed_address = UnnamedAddress::Everywhere,
                b"local_unnamed_addr" => data.unnamed_address = UnnamedAddress::Local,
                // ELF has no use for the last two.
                b"default" | b"dso_preemptable" | b"dllimport" | b"dllexport" => {}
                b"thread_local" => {
                    self.advance(word.len());
                    data.tls = Some(self.tls_model()?);
                    continue;
                }
                _ => return self.address_space().map(|()| is_external),
            }
            self.advance(word.len());
        }
    }

    fn tls_model(&mut self) -> Result<TlsModel> {
        if !self.eat(b'(') {
            return Ok(TlsModel::GeneralDynamic);
        }
        let model = self.keyword(|word| match word {
            b"localdynamic" => Some(TlsModel::LocalDynamic),
            b"initialexec" => Some(TlsModel::InitialExec),
            b"localexec" => Some(TlsModel::LocalExec),
            _ => None,
        });
        let model = model.ok_or_else(|| self.expected("a model of thread-local storage"))?;
        self.expect(b')').map(|()| model)
    }

    /// Takes one of the properties that follow a global's value or parameters, if there is one.
    fn property(&mut self, header: &mut Header, name: &Name<'a>) -> Result<bool> {
        let (start, word) = (self.cursor, self.word());
        match word {
            b"section" | b"align" | b"comdat" | b"code_model" => self.advance(word.len()),
            b"no_sanitize_address" | b"no_sanitize_hwaddress" | b"sanitize_address_dyninit" => self.advance(word.len()),
            b"partition" | b"gc" | b"prefix" | b"prologue" => return Err(refuse_property(word).at(start.span())),
            b"sanitize_memtag" => return Err(refuse_attribute(word).at(start.span())),
            _ => return self.global_attachment(),
        }
        match word {
            b"section" => {
                header.data.section =
                    Some(self.string()?.as_ref().into()).filter(|name: &bstr::BString| !name.is_empty())
            }
            b"align" => header.align = Some(self.alignment()?),
            b"code_model" if self.raw_string()? != b"small" => return Err(refuse_property(word).at(start.span())),
            b"comdat" => {
                let mut name = name.clone();
                if self.eat(b'(') {
                    name = self.name_after(b'$', "the name of a comdat")?;
                    self.expect(b')')?;
                }
                let missing = || start.error(format!("the comdat `${name}` is never defined"));
                header.join(*self.scope.comdats.get(&name).ok_or_else(missing)?);
            }
            _ => {}
        }
        Ok(true)
    }

    /// Takes `!name !7` if it is here, but not the `!name =` of the next item.
    fn global_attachment(&mut self) -> Result<bool> {
        let mut after = self.cursor;
        if self.peek() != b'!' {
            return Ok(false);
        }
        let name = after.metadata_name();
        if after.peek() == b'=' {
            return Ok(false);
        }
        self.blame(self.at, check_global_attachment(name))?;
        self.cursor = after;
        let node = self.node()?;
        self.descriptions.extend((name == b"dbg").then_some(node));
        self.types.extend((name == b"type").then_some(node));
        Ok(true)
    }

    /// The properties of a variable, alias or ifunc.
    fn listed_properties(&mut self, header: &mut Header, name: &Name<'a>) -> Result<()> {
        while self.eat(b',') {
            if !self.property(header, name)? {
                return Err(self.expected("a property of a global"));
            }
        }
        let mut attributes = FunctionAttributes::default();
        self.function_attributes(&mut attributes)?;
        attributes.check()
    }

    /// Takes the name and qualifiers of a variable, alias or ifunc.
    fn assigned_header(&mut self) -> Result<(Name<'a>, Header, bool)> {
        let name = self.name()?;
        self.expect(b'=')?;
        let mut header = Header::new(name.text());
        let is_external = self.qualifiers(&mut header)?;
        Ok((name, header, is_external))
    }

    fn variable(&mut self, symbol: Symbol, workshop: &Workshop) -> Result<Entry> {
        let (name, mut header, is_external) = self.assigned_header()?;
        let externally_initialized = self.eat_word("externally_initialized");
        let constant = self.eat_word("constant");
        if !constant && !self.eat_word("global") {
            return Err(self.expected("`global` or `constant`"));
        }
        let ty = self.ty()?;
        let contents = if is_external { None } else { Some(self.constant(ty.sized()?)?) };
        self.listed_properties(&mut header, &name)?;
        let variable = Variable { constant, externally_initialized, ..Variable::default() };
        header.variable(workshop, (symbol, ty), variable, contents)
    }

    fn indirection(&mut self, class: Class) -> Result<Entry> {
        let (name, mut header, _) = self.assigned_header()?;
        self.expect_word(if class == Class::Alias { "alias" } else { "ifunc" })?;
        self.ty()?;
        self.expect(b',')?;
        let target = match self.word() {
            b"bitcast" | b"getelementptr" | b"inttoptr" | b"addrspacecast" => self.constant(Type::PTR)?,
            _ => self.typed_constant()?,
        };
        self.listed_properties(&mut header, &name)?;
        header.indirection(self.context, class, &target)
    }

    fn function(&mut self, entity: &Entity<'a>, workshop: &mut Workshop) -> Result<Item<Definition<'a>>> {
        let mut header = Header::new(entity.name.text());
        self.skip_token()?;
        while self.global_attachment()? {}
        self.qualifiers(&mut header)?;
        let mut parameters = Vec::new();
        let mut signature = self.prototype(&mut parameters)?;
        self.qualifiers(&mut header)?;
        let (attributes, personality) = self.function_properties(&mut header, &entity.name)?;
        apply_attributes(&mut signature, &attributes);

        let defined = entity.class == Class::Definition;
        let info = workshop.function(&signature, &attributes, defined)?;
        let (signature, entry) = (info.signature, header.function(info, personality)?);
        let (start, end) = (entity.header_end, entity.end);
        let subprogram = self.descriptions.pop();
        let definition =
            |()| Definition { signature, parameters: parameters.into(), start, end, subprogram, labels: Vec::new() };
        Ok((
            entry,
            defined.then(|| attributes.check().map(definition).map_err(|refusal| refusal.at(entity.start..start))),
        ))
    }

    /// From the calling convention to the end of the parameters.
    fn prototype(&mut self, names: &mut Vec<(Option<Name<'a>>, usize)>) -> Result<Signature> {
        let mut signature = Signature::new(Type::VOID, &[]);
        signature.convention = self.convention()?;
        let (attributes, start, result) = (self.param_attributes()?, self.at, self.ty()?);
        signature.result = self.blame(start, result.result().and_then(|ty| attributes.param(self.context, ty)))?;
        self.name_after(b'@', "the name of the function")?;
        self.expect(b'(')?;
        self.list(b')', |parser| {
            if signature.variadic.is_some() {
                return Err(parser.error("`...` must come last"));
            } else if parser.eat_word("...") {
                signature.variadic = Some(signature.params.len() as u32);
                return Ok(());
            }
            let (start, ty, attributes) = (parser.at, parser.value_type()?, parser.param_attributes()?);
            signature.params.push(parser.blame(start, attributes.param(parser.context, ty))?);
            let place = parser.at;
            names.push(((parser.peek() == b'%').then(|| parser.name()).transpose()?, place));
            Ok(())
        })?;
        Ok(signature)
    }

    /// All that follows the parameters: the attributes and the personality.
    fn function_properties(
        &mut self,
        header: &mut Header,
        name: &Name<'a>,
    ) -> Result<(FunctionAttributes, Option<Constant>)> {
        let (mut attributes, mut personality) = (FunctionAttributes::default(), None);
        self.function_attributes(&mut attributes)?;
        header.align = attributes.align;
        loop {
            if self.eat_word("personality") {
                personality = Some(self.typed_constant()?);
            } else if !self.property(header, name)? {
                return Ok((attributes, personality));
            }
        }
    }
}
