//! Addresses: folding pointer arithmetic into `base + index * scale + displacement`, and reaching globals.

use hardie_ir::{Attributes, Global, GlobalKind, Linkage, Opcode, RelocationModel, TlsModel, Type, Value};
use hardie_mir::{Address, Base, Class, Inst, Op, Reference, Reg, Width};

use super::Lowering;

/// Leaves room to add a frame offset or the offset of a chunk.
const MOST_DISPLACEMENT: u64 = 1 << 29;
/// A symbol plus this still lies within reach of the small code model.
const MOST_SYMBOL_OFFSET: u64 = 1 << 24;
const MOST_FOLDED_NODES: usize = 6;

fn add_displacement(displacement: i32, more: i64) -> Option<i32> {
    more.checked_add(displacement.into()).filter(|sum| sum.unsigned_abs() < MOST_DISPLACEMENT).map(|sum| sum as i32)
}

impl Lowering<'_> {
    /// The memory operand that `pointer` points to.
    pub(super) fn address(&mut self, pointer: Value) -> Address {
        self.fold_address(pointer, Address::NONE)
    }

    /// The same for an instruction that accesses it, and so may reach a thread-local through the segment.
    pub(super) fn accessed_address(&mut self, pointer: Value) -> Address {
        if self.function.opcode(pointer) == Opcode::ThreadLocal
            && let Some((global, 0)) = self.function.as_global(self.function.operand(pointer, 0))
            && self.tls_model(global) == TlsModel::LocalExec
        {
            return Address::at(Base::Global(global, Reference::InThread), 0);
        }
        self.address(pointer)
    }

    /// Adds `pointer` to `address`, which has no base yet.
    fn fold_address(&mut self, mut pointer: Value, mut address: Address) -> Address {
        for _ in 0..MOST_FOLDED_NODES {
            let node = self.function.stored(pointer);
            match node.opcode {
                Opcode::Offset if !self.is_at_hand(pointer) => {
                    let Some(sum) = add_displacement(address.displacement, node.displacement()) else { break };
                    address.displacement = sum;
                }
                Opcode::Index if address.index == Reg::NONE && self.folds_index(pointer) => {
                    self.add_index(pointer, &mut address);
                }
                _ => break,
            }
            pointer = self.function.operand(pointer, 0);
        }
        let fixed = self.fixed_address(pointer).and_then(|fixed| {
            let displacement = add_displacement(fixed.displacement, address.displacement.into())?;
            let in_reach = address.index == Reg::NONE && u64::from(displacement.unsigned_abs()) < MOST_SYMBOL_OFFSET;
            (in_reach || !matches!(fixed.base, Base::Global(..))).then_some(Address {
                base: fixed.base,
                displacement,
                ..address
            })
        });
        fixed.unwrap_or_else(|| Address { base: Base::Reg(self.reg(pointer)), ..address })
    }

    /// Whether a later user keeps `pointer` in a register anyway. Folding it would keep its base alive beside it.
    fn is_at_hand(&self, pointer: Value) -> bool {
        self.is_wanted(pointer) && self.function.opcode(self.function.operand(pointer, 0)) == Opcode::Phi
    }

    fn folds_index(&self, pointer: Value) -> bool {
        let is_free = matches!(self.function.stored(pointer).immediate(), 1 | 2 | 4 | 8)
            && self.function.opcode(self.function.operand(pointer, 0)) != Opcode::Global;
        self.dag.is_private(pointer) || (is_free && !self.is_wanted(pointer) && self.dag.can_pull(pointer))
    }

    /// Gives `address` the index and scale of the `Index` node `pointer`.
    fn add_index(&mut self, pointer: Value, address: &mut Address) {
        let (mut index, mut scale) =
            (self.function.operand(pointer, 1), i64::from(self.function.stored(pointer).immediate()));
        for _ in 0..2 {
            let opcode = self.function.opcode(index);
            let is_candidate = matches!(opcode, Opcode::Add | Opcode::Shl) && self.dag.is_private(index);
            let Some(constant) = is_candidate.then(|| self.immediate(self.function.operand(index, 1))).flatten() else {
                break;
            };
            match add_displacement(address.displacement, constant.wrapping_mul(scale)) {
                Some(sum) if opcode == Opcode::Add => address.displacement = sum,
                _ if opcode == Opcode::Shl && (0..4).contains(&constant) && scale << constant <= 8 => {
                    scale <<= constant
                }
                _ => break,
            }
            index = self.function.operand(index, 0);
        }
        address.scale = 1 << scale.trailing_zeros().min(3);
        address.index = self.multiply(index, scale / i64::from(address.scale));
    }

    fn multiply(&mut self, value: Value, factor: i64) -> Reg {
        let reg = self.reg(value);
        match factor {
            1 => reg,
            2 | 3 | 5 | 9 => {
                self.lea(Address { base: Base::Reg(reg), index: reg, scale: factor as u8 - 1, displacement: 0 })
            }
            4 | 8 => self.lea(Address { index: reg, scale: factor as u8, ..Address::NONE }),
            _ if factor.count_ones() == 1 => {
                self.op(Op::ShlImm, Width::Quad, &[reg.into(), i64::from(factor.ilog2()).into()])
            }
            _ if i32::try_from(factor).is_ok() => self.op(Op::ImulImm, Width::Quad, &[reg.into(), factor.into()]),
            _ => {
                let factor = self.int(factor as u64);
                self.op(Op::Imul, Width::Quad, &[factor.into(), reg.into()])
            }
        }
    }

    /// The address that `pointer` is, if that needs no register.
    pub(super) fn fixed_address(&self, pointer: Value) -> Option<Address> {
        let node = self.function.stored(pointer);
        let (base, offset) = match node.opcode {
            Opcode::Slot => (self.slot_base(pointer)?, 0),
            Opcode::Offset => (self.slot_base(self.function.operand(pointer, 0))?, node.displacement()),
            Opcode::Global
                if self.is_direct(node.global()) && node.displacement().unsigned_abs() < MOST_SYMBOL_OFFSET =>
            {
                (Base::Global(node.global(), Reference::Direct), node.displacement())
            }
            _ => return None,
        };
        Some(Address::at(base, add_displacement(0, offset)?))
    }

    /// A register with the `Offset` or `Index` node `pointer`.
    pub(super) fn compute_address(&mut self, pointer: Value) -> Reg {
        let node = self.function.node(pointer);
        let mut address = Address::NONE;
        if let Some(distance) = self.as_step_back(pointer) {
            return self.op(Op::Sub, Width::Quad, &[node.operands()[0].into(), distance.into()]);
        } else if node.opcode == Opcode::Index {
            self.add_index(pointer, &mut address);
        } else if let Some(displacement) = add_displacement(0, node.displacement()) {
            address.displacement = displacement;
        } else {
            address.index = self.int(node.displacement() as u64);
        }
        let address = self.fold_address(node.operands()[0], address);
        self.lea(address)
    }

    /// The bytes that an `Index` subtracts.
    fn as_step_back(&self, pointer: Value) -> Option<Value> {
        let (function, node) = (self.function, self.function.stored(pointer));
        let index = (node.opcode == Opcode::Index && node.immediate() == 1).then(|| function.operand(pointer, 1))?;
        let is_negation = function.opcode(index) == Opcode::Sub && function.is_zero(function.operand(index, 0));
        (is_negation && self.dag.is_private(index)).then(|| function.operand(index, 1))
    }

    pub(super) fn lea(&mut self, address: Address) -> Reg {
        let reg = self.new_reg(Class::Int);
        self.emit(Inst::new(Op::Lea, Width::Quad, &[reg, Reg::MEMORY]).at(address));
        reg
    }

    /// Whether code can name `global` relative to itself. A missing weak symbol is at 0, which may be out of reach.
    fn is_direct(&self, global: Global) -> bool {
        let data = &self.module.globals[global];
        let aliased = if let GlobalKind::Alias { target, .. } = data.kind { target } else { global };
        self.module.is_dso_local(global)
            && data.linkage != Linkage::ExternWeak
            && data.tls.is_none()
            && !matches!(self.module.globals[aliased].kind, GlobalKind::IFunc { .. })
    }

    /// The target of a call of `global`: itself, or its GOT entry if it asks not to be bound lazily.
    pub(super) fn call_target(&self, global: Global) -> (Reg, Address) {
        let eager = self.module.signature(global).is_some_and(|own| own.attributes.contains(Attributes::NON_LAZY_BIND));
        match eager && !self.is_direct(global) {
            true => (Reg::MEMORY, Address::at(Base::Global(global, Reference::Got), 0)),
            false => (Reg::NONE, Address::at(Base::Global(global, Reference::Direct), 0)),
        }
    }

    /// A register with the `Global` constant `value`.
    pub(super) fn global_address(&mut self, value: Value) -> Reg {
        if let Some(address) = self.fixed_address(value) {
            return self.lea(address);
        }
        let node = self.function.stored(value);
        if self.module.globals[node.global()].tls.is_some() {
            self.refuse("the address of a thread-local variable outside `llvm.threadlocal.address`");
        }
        let start = match self.is_direct(node.global()) {
            true => self.lea(Address::at(Base::Global(node.global(), Reference::Direct), 0)),
            false => self.load(Type::PTR, Address::at(Base::Global(node.global(), Reference::Got), 0)),
        };
        self.add_offset(start, node.displacement())
    }

    fn add_offset(&mut self, start: Reg, offset: i64) -> Reg {
        let address = match i32::try_from(offset) {
            Ok(0) => return start,
            Ok(displacement) => Address::at(Base::Reg(start), displacement),
            Err(_) => Address { index: self.int(offset as u64), ..Address::at(Base::Reg(start), 0) },
        };
        self.lea(address)
    }

    pub(super) fn select_thread_local(&mut self, variable: Value) -> Reg {
        let (global, offset) = self.function.as_global(variable).expect("verified");
        let reference = |kind| Address::at(Base::Global(global, kind), 0);
        let thread_pointer = Address::at(Base::ThreadSegment, 0);
        let start = match self.tls_model(global) {
            TlsModel::LocalExec => {
                let index = self.load(Type::PTR, thread_pointer);
                self.lea(Address { index, ..reference(Reference::ThreadOffset) })
            }
            TlsModel::InitialExec => {
                let thread = self.load(Type::PTR, thread_pointer);
                self.op(Op::Add, Width::Quad, &[thread.into(), reference(Reference::GotThreadOffset).into()])
            }
            TlsModel::LocalDynamic => {
                let index = self.call_tls_helper(Op::TlsModule, reference(Reference::Direct));
                self.lea(Address { index, ..reference(Reference::ModuleOffset) })
            }
            TlsModel::GeneralDynamic => self.call_tls_helper(Op::TlsAddress, reference(Reference::Direct)),
        };
        self.add_offset(start, offset)
    }

    /// The fastest model that is sure to work, or the one asked for if that is faster.
    fn tls_model(&self, global: Global) -> TlsModel {
        let target = &self.module.target;
        let in_executable = target.executable || target.relocation_model == RelocationModel::Static;
        let safe = match (in_executable, self.module.is_dso_local(global)) {
            (true, true) => TlsModel::LocalExec,
            (true, false) => TlsModel::InitialExec,
            (false, true) => TlsModel::LocalDynamic,
            (false, false) => TlsModel::GeneralDynamic,
        };
        self.module.globals[global].tls.map_or(safe, |asked| asked.max(safe))
    }
}
