//! Splits each C++ coroutine into three ordinary functions, as its body is loaded.
//!
//! The *ramp* keeps the coroutine's name: it sets up a frame on the heap and runs to the first suspension. *Resume* and
//! *destroy* take that frame, and switch on the number of the suspension to where each of them goes on.
//!
//! ```text
//! frame:  resume (null once done) | destroy | promise | slots, values and the number of the suspension
//! ```
//!
//! The first three fields are where every compiler's `coroutine_handle` looks for them. `lower` expands the intrinsics
//! that need no knowledge of the frame, `outline` finds the rest, `slots` decides which slots move into the frame, and
//! `split` makes the three parts. All symbols are declared first, in module order, so threads cannot affect them.

mod frame;
mod lower;
mod outline;
mod slots;
mod split;

use std::sync::OnceLock;

use hardie_ir::{
    Align, Attributes, Block, Bodies, Builder, Convention, CoroutineIntrinsic, DataRelocation, DeclaredIntrinsic,
    Error, Function, FunctionInfo, Global, GlobalData, GlobalKind, IdVec, Initializer, Linkage, Module, Opcode,
    Signature, SignatureId, Type, Value, Variable,
};
use hashbrown::HashSet;

/// What holds for a coroutine's ramp, but not for the parts that go on after a suspension.
const RAMP_ONLY: Attributes = Attributes::ALWAYS_INLINE
    .union(Attributes::NO_RETURN)
    .union(Attributes::WILL_RETURN)
    .union(Attributes::NO_RECURSE)
    .union(Attributes::NO_BRANCH_TRACKING);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Ramp,
    Resume,
    Destroy,
}

#[derive(Clone, Copy)]
enum Role {
    Ordinary,
    Intrinsic(CoroutineIntrinsic),
    /// Of the coroutine at this index.
    Part(usize, Part),
    /// What resuming or destroying the no-op coroutine runs.
    Noop,
}

struct Coroutine {
    /// By [`Part`], like `parts`.
    symbols: [Global; 3],
    parts: OnceLock<Result<[Function; 3], Error>>,
}

/// The bodies of a module, with its coroutines split.
pub struct Coroutines<'a> {
    source: &'a dyn Bodies,
    roles: IdVec<Global, Role>,
    coroutines: Vec<Coroutine>,
    /// Of a call that resumes or destroys.
    continuation: SignatureId,
    /// The frame of the no-op coroutine, if the module asks for it.
    noop_frame: Global,
}

/// Adds local symbols, under names that the module does not have yet.
struct Names(HashSet<Vec<u8>>);

impl Names {
    fn add(&mut self, module: &mut Module, mut name: Vec<u8>, kind: GlobalKind) -> Global {
        while !self.0.insert(name.clone()) {
            name.push(b'_');
        }
        module.globals.add(GlobalData { linkage: Linkage::Internal, ..GlobalData::new(name, kind) })
    }
}

fn continuation(attributes: Attributes) -> Signature {
    Signature { convention: Convention::Fast, attributes, ..Signature::new(Type::VOID, &[Type::PTR]) }
}

impl<'a> Coroutines<'a> {
    /// Adds the symbols that splitting needs. `None` for a module that has nothing to do with coroutines.
    pub fn declare(module: &mut Module, source: &'a dyn Bodies) -> Option<Self> {
        let intrinsic = |data: &GlobalData| match DeclaredIntrinsic::named(&data.name)? {
            DeclaredIntrinsic::Coroutine(intrinsic) => Some(intrinsic),
            _ => None,
        };
        module.globals.iter().find_map(intrinsic)?;
        let roles = module.globals.iter().map(|data| intrinsic(data).map_or(Role::Ordinary, Role::Intrinsic)).collect();
        let continuation = module.context.intern_signature(&continuation(Attributes::empty()));
        let mut this = Self { source, roles, coroutines: Vec::new(), continuation, noop_frame: Global::NONE };
        let mut names = Names(module.globals.iter().map(|data| data.name.to_vec()).collect());
        for global in module.globals.ids() {
            if matches!(this.roles[global], Role::Intrinsic(CoroutineIntrinsic::Noop)) {
                this.declare_noop(module, &mut names);
            } else if module.globals[global].is_defined()
                && module.signature(global).is_some_and(|own| own.attributes.contains(Attributes::COROUTINE))
            {
                this.declare_parts(module, &mut names, global);
            }
        }
        Some(this)
    }

    /// The parts stay out of the ramp's comdat: a caller that has inlined the ramp needs them whichever copy is linked.
    fn declare_parts(&mut self, module: &mut Module, names: &mut Names, ramp: Global) {
        let GlobalKind::Function(info) = &mut module.globals[ramp].kind else { return };
        let mut signature = module.context.signature(info.signature).clone();
        signature.attributes -= Attributes::COROUTINE;
        info.signature = module.context.intern_signature(&signature);
        let signature = module.context.intern_signature(&continuation(signature.attributes - RAMP_ONLY));
        let info = FunctionInfo { signature, labels: Vec::new(), ..info.clone() };
        let index = self.coroutines.len();
        self.roles[ramp] = Role::Part(index, Part::Ramp);
        let [resume, destroy] = [(Part::Resume, ".resume"), (Part::Destroy, ".destroy")].map(|(part, suffix)| {
            self.roles.push(Role::Part(index, part));
            let name = [module.globals[ramp].name.as_slice(), suffix.as_bytes()].concat();
            let symbol = names.add(module, name, GlobalKind::Function(info.clone()));
            module.globals[symbol].section = module.globals[ramp].section.clone();
            symbol
        });
        self.coroutines.push(Coroutine { symbols: [ramp, resume, destroy], parts: OnceLock::new() });
    }

    fn declare_noop(&mut self, module: &mut Module, names: &mut Names) {
        let info = FunctionInfo::new(self.continuation, true);
        let target = names.add(module, "coroutine.noop".into(), GlobalKind::Function(info));
        let field = |offset| DataRelocation { offset, size: 8, target, minus: None, addend: 0 };
        let relocations = vec![field(frame::RESUME), field(frame::DESTROY)];
        let initializer = Some(Initializer { bytes: Vec::new(), relocations });
        let variable = Variable { size: frame::HEADER, constant: true, initializer, ..Variable::default() };
        self.noop_frame = names.add(module, "coroutine.noop.frame".into(), GlobalKind::Variable(variable));
        module.globals[self.noop_frame].align = Align::of(8);
        self.roles.extend([Role::Noop, Role::Ordinary]);
    }

    /// The intrinsic that `value` calls.
    fn called(&self, function: &Function, value: Value) -> Option<CoroutineIntrinsic> {
        matches!(function.opcode(value), Opcode::Call | Opcode::Invoke).then_some(())?;
        if let Role::Intrinsic(intrinsic) = self.roles[function.direct_callee(value)?] { Some(intrinsic) } else { None }
    }

    /// Fails if `function` still refers to an intrinsic.
    fn check_lowered(&self, module: &Module, function: &Function) -> Result<(), Error> {
        let used = function.values().filter(|&value| function.use_count(value) > 0);
        let mut named = used.filter_map(|value| function.as_global(value));
        named.find(|&(global, _)| matches!(self.roles[global], Role::Intrinsic(_))).map_or(Ok(()), |(global, _)| {
            Err(Error::new(format!("`{}` may only be called, in a coroutine", module.globals[global].name)))
        })
    }

    fn split(&self, module: &Module, symbols: [Global; 3]) -> Result<[Function; 3], Error> {
        let mut function = self.source.load(module, symbols[0])?;
        function.remove_unreachable_blocks();
        let resumptions = self.lower(module, &mut function)?;
        let outline = outline::Outline::new(self, module, &mut function, resumptions)?;
        let parts = split::split(module, symbols, function, &outline)?;
        for part in &parts {
            self.check_lowered(module, part)?;
            // Splitting takes the intrinsics to come in the order that the Language Reference asks for.
            hardie_ir::verify(module, part).map_err(|fault| Error::new(format!("it cannot be split: {fault}")))?;
        }
        Ok(parts)
    }

    fn load_unnamed(&self, module: &Module, global: Global) -> Result<Function, Error> {
        match self.roles[global] {
            Role::Part(index, part) => {
                let Coroutine { symbols, parts } = &self.coroutines[index];
                let parts = parts.get_or_init(|| self.split(module, *symbols)).as_ref().map_err(Error::clone)?;
                Ok(parts[part as usize].clone())
            }
            Role::Noop => {
                let mut function = Function::new(&module.context, self.continuation);
                Builder::new(&mut function, Block::ENTRY).ret(None);
                Ok(function)
            }
            Role::Ordinary | Role::Intrinsic(_) => {
                let mut function = self.source.load(module, global)?;
                self.lower(module, &mut function)?;
                self.check_lowered(module, &function).map(|()| function)
            }
        }
    }

    /// The function of the input that `global` comes from.
    fn origin(&self, global: Global) -> Option<Global> {
        match self.roles[global] {
            Role::Part(index, _) => Some(self.coroutines[index].symbols[0]),
            Role::Noop => None,
            Role::Ordinary | Role::Intrinsic(_) => Some(global),
        }
    }
}

impl Bodies for Coroutines<'_> {
    fn load(&self, module: &Module, global: Global) -> Result<Function, Error> {
        let name = &module.globals[self.origin(global).unwrap_or(global)].name;
        self.load_unnamed(module, global).map_err(|error| error.in_function(name))
    }

    fn size(&self, global: Global) -> usize {
        self.origin(global).map_or(0, |origin| self.source.size(origin))
    }
}
