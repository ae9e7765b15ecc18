//! Proves that allocated code computes what the selected code does. This covers the plan before regalloc2 and the clean-up
//! after it, which regalloc2's own checker cannot see.
//!
//! Apart from *moves* (copies, spills, reloads and constants), both versions must have the same instructions in the same
//! order. A data-flow analysis finds the values that each register and spill slot is sure to hold, and each operand must
//! hold the value that the selected instruction reads. It is slow, and meant for tests.

use std::collections::BTreeSet;

use hardie_mir::{Address, Base, Block, Function, Inst, Op, Reg, RegSet, Slot};

use crate::operands::{self, Effects, redirected};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Location {
    Register(usize),
    Spill(Slot, i32),
    /// Where the phis are that equal this constant.
    Made(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Name {
    Value(usize),
    Number(i64),
    /// What the instruction with this index in [`Checker::constants`] makes.
    Constant(usize),
    Undefined,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    facts: BTreeSet<(Location, Name)>,
    /// The phis that are undefined on every path here, so that any location will do.
    undefined: BTreeSet<Name>,
}

impl State {
    fn holds(&self, location: Location, name: Name) -> bool {
        name == Name::Undefined || self.undefined.contains(&name) || self.facts.contains(&(location, name))
    }

    fn names(&self, location: Location) -> Vec<Name> {
        self.facts.range((location, Name::Value(0))..=(location, Name::Undefined)).map(|&(_, name)| name).collect()
    }

    /// A constant, and the phis that equal it.
    fn equals(&self, constant: Name) -> Vec<Name> {
        [vec![constant], self.names(Location::Made(constant))].concat()
    }

    fn set(&mut self, location: Location, names: &[Name]) {
        self.names(location).into_iter().for_each(|name| _ = self.facts.remove(&(location, name)));
        self.facts.extend(names.iter().map(|&name| (location, name)));
    }

    fn meet(&self, other: &State) -> State {
        let both = |&(location, name): &(Location, Name)| self.holds(location, name) && other.holds(location, name);
        State {
            facts: self.facts.union(&other.facts).copied().filter(both).collect(),
            undefined: &self.undefined & &other.undefined,
        }
    }
}

struct Checker<'a> {
    selected: &'a Function,
    allocated: &'a Function,
    registers: RegSet,
    /// What each virtual register holds.
    names: Vec<Name>,
    constants: Vec<Inst>,
}

/// Says what is wrong with `allocated`, whose allocator was given `registers`.
pub(crate) fn check(selected: &Function, allocated: &Function, registers: RegSet) -> Result<(), String> {
    let names = (0..selected.virtual_count as usize).map(Name::Value).collect();
    // A cycle of arguments may pass through a volatile register that the allocator was not given.
    let registers = registers.union(RegSet::CALLER_SAVED);
    let mut checker = Checker { selected, allocated, registers, names, constants: Vec::new() };
    for inst in &selected.insts {
        if checker.is_move(inst) {
            let name = if operands::is_constant(inst) { checker.constant(inst) } else { checker.name(inst.regs[1]) };
            checker.names[inst.regs[0].virtual_index()] = name;
        }
    }
    // States only shrink, so a fault on the way to the fixed point is a fault there too.
    let mut entries: Vec<Option<State>> = vec![None; selected.blocks.len()];
    entries[0] = Some(State::default());
    let mut pending = BTreeSet::from([Block(0)]);
    while let Some(block) = pending.pop_first() {
        let mut state = entries[block.0 as usize].clone().expect("it has been reached");
        checker.run(block, &mut state).map_err(|fault| format!("in {block:?}: {fault}"))?;
        for &next in selected.successors(block) {
            let entry = &mut entries[next.0 as usize];
            let met = Some(entry.as_ref().map_or_else(|| state.clone(), |known| known.meet(&state)));
            if *entry != met {
                *entry = met;
                pending.insert(next);
            }
        }
    }
    Ok(())
}

impl Checker<'_> {
    fn name(&self, register: Reg) -> Name {
        self.names[register.virtual_index()]
    }

    fn constant(&mut self, inst: &Inst) -> Name {
        if operands::is_undefined(inst) {
            return Name::Undefined;
        }
        operands::number(inst).map(Name::Number).unwrap_or_else(|| {
            let key =
                Inst::new(inst.op, inst.width, &redirected(*inst, Reg::NONE).regs[..inst.op.row().operands().len()]);
            let key = key.at(inst.address).with(inst.immediate);
            Name::Constant(self.constants.iter().position(|known| *known == key).unwrap_or_else(|| {
                self.constants.push(key);
                self.constants.len() - 1
            }))
        })
    }

    /// Where an operand of `inst` is, unless it is in the program's own memory or in a reserved register.
    fn location(&self, inst: &Inst, register: Reg) -> Option<Location> {
        match (register, inst.address.base) {
            (Reg::MEMORY, Base::Slot(slot)) if slot.0 as usize >= self.selected.frame.slots.len() => {
                Some(Location::Spill(slot, inst.address.displacement))
            }
            _ => (register.is_physical() && self.registers.contains(register))
                .then(|| Location::Register(register.position())),
        }
    }

    fn is_move(&self, inst: &Inst) -> bool {
        let is_ours = |register: Reg| register.is_virtual() || self.location(inst, register).is_some();
        match inst.op {
            Op::StoreImm => is_ours(Reg::MEMORY),
            _ if operands::is_transfer(inst, self.selected.vectors)
                && inst.regs[..2].iter().all(|&end| is_ours(end)) =>
            {
                true
            }
            _ => operands::is_constant(inst),
        }
    }

    fn run(&mut self, block: Block, state: &mut State) -> Result<(), String> {
        let originals: Vec<&Inst> = self.selected.insts_of(block).iter().filter(|inst| !self.is_move(inst)).collect();
        let mut originals = originals.into_iter();
        for inst in self.allocated.insts_of(block) {
            if !self.is_move(inst) {
                let original = originals.next().ok_or_else(|| format!("{inst:?} is new"))?;
                self.execute(original, inst, state)
                    .map_err(|fault| format!("{fault}: {original:?} became {inst:?}"))?;
                continue;
            }
            let names = match inst.op {
                Op::StoreImm => state.equals(Name::Number(inst.immediate)),
                _ if operands::is_constant(inst) => state.equals(self.constant(inst)),
                _ => self.location(inst, inst.regs[1]).map(|source| state.names(source)).unwrap_or_default(),
            };
            state.set(self.location(inst, inst.regs[0]).ok_or_else(|| format!("{inst:?} writes nowhere"))?, &names);
        }
        self.pass_arguments(block, state);
        Ok(())
    }

    fn execute(&self, original: &Inst, inst: &Inst, state: &mut State) -> Result<(), String> {
        let shape = |inst: &Inst| (inst.op, inst.width, inst.condition, inst.immediate);
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        let mut is_alike = shape(original) == shape(inst);
        for (position, operand) in original.op.row().operands().iter().enumerate() {
            let (value, place, fixed) =
                (original.regs[position], inst.regs[position], operands::fixed_register(operand));
            is_alike &= fixed == Reg::NONE || place == fixed;
            is_alike &= operand.place != hardie_mir::Place::Tied || place == inst.regs[position - 1];
            if operand.defines_register() { &mut writes } else { &mut reads }.push((value, place));
        }
        if original.regs.contains(&Reg::MEMORY) {
            let blank = |address: Address| match address.base {
                Base::Reg(base) => (base, Address { base: Base::None, index: Reg::NONE, ..address }),
                _ => (Reg::NONE, Address { index: Reg::NONE, ..address }),
            };
            let (old, new) = (blank(original.address), blank(inst.address));
            is_alike &= old.1 == new.1;
            reads.extend([(old.0, new.0), (original.address.index, inst.address.index)]);
        }
        if original.op.has_site() {
            let site = self.selected.sites[original.immediate as usize];
            let bound = |at: usize| (self.selected.bindings[at].value, self.allocated.bindings[at].physical);
            reads.extend(site.uses.range().map(bound));
            writes.extend(site.defs.range().map(bound));
        }
        for &(value, place) in reads.iter().chain(&writes).filter(|(value, _)| !value.is_virtual()) {
            is_alike &= value == place;
        }
        if !is_alike {
            return Err("the instruction has changed".into());
        }
        for (value, place) in reads.into_iter().filter(|(value, _)| value.is_virtual()) {
            if !self.location(inst, place).is_some_and(|location| state.holds(location, self.name(value))) {
                return Err(format!("{place:?} does not hold {value:?}"));
            }
        }
        Effects::of(self.allocated, inst)
            .writes
            .iter()
            .for_each(|lost| state.set(Location::Register(lost.position()), &[]));
        for (value, place) in writes.into_iter().filter(|(value, _)| value.is_virtual()) {
            state.facts.retain(|&(_, name)| name != self.name(value));
            state.set(self.location(inst, place).ok_or("a result goes nowhere")?, &[self.name(value)]);
        }
        Ok(())
    }

    fn pass_arguments(&self, block: Block, state: &mut State) {
        let arguments = &self.selected.block_regs[self.selected.blocks[block].arguments.range()];
        let params = crate::graph::receivers(self.selected, block).iter().map(|&param| self.name(param));
        let before = state.clone();
        for param in params.clone().take(arguments.len()) {
            state.facts.retain(|&(_, name)| name != param);
            state.undefined.remove(&param);
        }
        for (param, argument) in params.zip(arguments.iter().map(|&argument| self.name(argument))) {
            if argument == Name::Undefined || before.undefined.contains(&argument) {
                state.undefined.insert(param);
            }
            if matches!(argument, Name::Number(_) | Name::Constant(_)) {
                state.facts.insert((Location::Made(argument), param));
            }
            state.facts.extend(before.facts.iter().filter(|fact| fact.1 == argument).map(|fact| (fact.0, param)));
        }
    }
}
