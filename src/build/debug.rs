//! Ties a body to its source: lines, scopes and variables.
//!
//! A named variable lives in a slot, as in C, so unoptimized code shows it throughout its scope. The optimizer keeps track
//! of it when it moves to registers.

use hardie_ir::debug::{DebugNode, Entry, Field, Flag, Key, Kind, SubprogramFlag};
use hardie_ir::{self as ir, Location, Opcode};

use super::body::Body;
use super::debug_types::{list, number, text};
use super::{Builder, Checked, DebugType, Value, Variable, require};

/// Writers and debuggers recurse over nested scopes.
const SCOPE_DEPTH_LIMIT: usize = 1000;

/// Where in the source a builder is.
pub(super) struct Cursor {
    file: DebugNode,
    /// The function, and then each open scope.
    scopes: Vec<DebugNode>,
    line: u32,
    column: u32,
    named_params: Vec<bool>,
}

impl Cursor {
    fn scope(&self) -> DebugNode {
        self.scopes[self.scopes.len() - 1]
    }
}

/// Debug information. Until [`debug_function`](Self::debug_function) is called, the other calls add none, so a front
/// end can make them in any case.
impl Builder {
    /// Shows this function as `name`, which returns a `result` and starts on `line` of the file `path`.
    #[track_caller]
    pub fn debug_function(&self, name: &str, result: impl Into<DebugType>, path: &str, line: u32) {
        let result = result.into();
        self.attempt("debug_function", |body| body.describe(name, result, path, line))
    }

    /// Says where the instructions from now on come from. Both numbers start at 1, and 0 means none.
    #[track_caller]
    pub fn at(&self, line: u32, column: u32) {
        self.attempt("at", |body| {
            if let Some(cursor) = body.cursor.as_mut().filter(|cursor| (cursor.line, cursor.column) != (line, column)) {
                (cursor.line, cursor.column) = (line, column);
                body.update_location();
            }
            Ok(())
        })
    }

    /// Starts a scope. The variables that are named until it is [closed](Self::close_scope) are seen only there.
    #[track_caller]
    pub fn open_scope(&self) {
        self.attempt("open_scope", |body| {
            let Some(cursor) = &mut body.cursor else { return Ok(()) };
            require!(
                cursor.scopes.len() <= SCOPE_DEPTH_LIMIT,
                "more than {SCOPE_DEPTH_LIMIT} nested scopes are not supported"
            );
            let fields = [
                (Key::Scope, Field::Node(cursor.scope())),
                (Key::File, Field::Node(cursor.file)),
                (Key::Line, number(cursor.line)),
            ];
            cursor.scopes.push(body.module.read().add_node(Entry::new(Kind::LexicalBlock, &fields)));
            body.update_location();
            Ok(())
        })
    }

    /// Ends the innermost scope.
    #[track_caller]
    pub fn close_scope(&self) {
        self.attempt("close_scope", |body| {
            let Some(cursor) = &mut body.cursor else { return Ok(()) };
            require!(cursor.scopes.len() > 1, "no scope is open");
            cursor.scopes.pop();
            body.update_location();
            Ok(())
        })
    }

    /// Like [`variable`](Self::variable), and a debugger shows it as `name`.
    #[track_caller]
    pub fn named_variable(&self, name: &str, ty: impl Into<DebugType>, initial: Value) -> Variable {
        let ty = ty.into();
        self.attempt("named_variable", |body| body.add_named(name, ty, initial, None))
    }

    /// A variable that starts as parameter `index`, which a debugger shows as `name`. Call it before other instructions.
    #[track_caller]
    pub fn named_param(&self, name: &str, ty: impl Into<DebugType>, index: usize) -> Variable {
        let ty = ty.into();
        self.attempt("named_param", |body| {
            let param = body.param(index)?;
            if let Some(cursor) = &mut body.cursor {
                require!(
                    !std::mem::replace(&mut cursor.named_params[index], true),
                    "parameter {index} has a name already"
                );
            }
            // Without a line, the copy is part of the prologue, which a breakpoint on the function comes after.
            let location = std::mem::replace(&mut body.location, Location::NONE);
            let variable = body.add_named(name, ty, param, Some(index));
            body.location = location;
            variable
        })
    }

    /// Like [`slot`](Self::slot), and a debugger shows its contents as `name`.
    #[track_caller]
    pub fn named_slot(&self, name: &str, ty: impl Into<DebugType>) -> Value {
        let ty = ty.into();
        self.attempt("named_slot", |body| {
            let slot = body.slot(ty.ty())?;
            body.declare(name, ty, slot, None).map(|()| body.value(slot, super::Type::PTR))
        })
    }
}

impl Body {
    fn describe(&mut self, name: &str, result: DebugType, path: &str, line: u32) -> Checked<()> {
        require!(self.cursor.is_none(), "the function is described already");
        let returned = self.signature().result();
        require!(result.ty() == returned, "the debug type describes `{}`, not `{returned}`", result.ty());
        let mut state = self.module.write();
        let (file, unit) = (state.file(path)?, state.unit(path)?);
        let params = self.lowered.signature.params().iter().map(|&ty| ty.into());
        let types = [result].into_iter().chain(params).map(|ty| state.node(ty)).collect::<Checked<Vec<_>>>()?;
        let ty = Entry::new(Kind::SubroutineType, &[(Key::Types, list(&state.module.context.metadata, types))]);
        let fields = [
            (Key::Name, text(name)?),
            (Key::Scope, Field::Node(file)),
            (Key::File, Field::Node(file)),
            (Key::Line, number(line)),
            (Key::ScopeLine, number(line)),
            (Key::Type, Field::Node(state.add_node(ty))),
            (Key::Flags, number(Flag::Prototyped as u64)),
            (Key::SubprogramFlags, number(SubprogramFlag::Definition as u64)),
            (Key::Unit, Field::Node(unit)),
        ];
        self.function.source.subprogram = state.add_node(Entry::new(Kind::Subprogram, &fields));
        drop(state);
        let (scopes, named_params) = (vec![self.function.source.subprogram], vec![false; self.params.len()]);
        self.cursor = Some(Cursor { file, scopes, line, column: 0, named_params });
        self.update_location();
        // An inlined body needs the place of its call.
        for value in self.function.values() {
            if matches!(self.function.opcode(value), Opcode::Call | Opcode::Invoke) {
                self.function.set_location(value, self.location);
            }
        }
        Ok(())
    }

    fn update_location(&mut self) {
        if let Some(cursor) = &self.cursor {
            self.location =
                self.function.source.add_location(cursor.line, cursor.column, cursor.scope(), Location::NONE);
        }
    }

    fn add_named(&mut self, name: &str, ty: DebugType, initial: Value, param: Option<usize>) -> Checked<Variable> {
        require!(ty.ty() == initial.ty, "the debug type describes `{}`, not `{}`", ty.ty(), initial.ty);
        let variable = self.add_variable(initial, initial.ty.is_aggregate() || self.cursor.is_some())?;
        self.slot_of(variable)?.map_or(Ok(()), |slot| self.declare(name, ty, slot, param)).map(|()| variable)
    }

    fn declare(&mut self, name: &str, ty: DebugType, slot: ir::Value, param: Option<usize>) -> Checked<()> {
        let Some(cursor) = &self.cursor else { return Ok(()) };
        let mut state = self.module.write();
        let fields = [
            (Key::Name, text(name)?),
            (Key::Arg, param.map_or(Field::None, |index| number(index as u64 + 1))),
            (Key::Scope, Field::Node(if param.is_some() { cursor.scopes[0] } else { cursor.scope() })),
            (Key::File, Field::Node(cursor.file)),
            (Key::Line, number(cursor.line)),
            (Key::Type, Field::Node(state.node(ty)?)),
        ];
        self.function.source.declare(state.add_node(Entry::new(Kind::LocalVariable, &fields)), slot);
        Ok(())
    }
}
