//! The accesses of a loop, by the places that they touch, and the groups in which a vector loop makes them.

use hardie_ir::{Align, Function, Opcode, Type, Value, VectorUnit, Weave};
use smallvec::SmallVec;

use super::paths::Paths;
use super::{Verdict, require};
use crate::analysis::evolution::{Affine, Expr};

const MAX_CELLS: usize = 64;
/// Steps and offsets stay below this, so sums of a few cannot overflow.
const MAX_DISTANCE: u64 = 1 << 30;

/// What all accesses of one type to one address have in common.
pub struct Cell {
    pub address: Affine,
    pub ty: Type,
    /// In the order of the loop, each with its position there.
    pub accesses: SmallVec<[(Value, usize); 2]>,
    align: Align,
    /// Whether reading it does no harm in any iteration.
    pub is_readable: bool,
    /// The group that loads it, and its offset in a record there.
    pub source: Option<(usize, i32)>,
}

/// What one wide load or store covers.
pub struct Group {
    /// Of a record.
    pub address: Affine,
    pub element: Type,
    pub align: Align,
    /// Whether the records lie side by side. If not, each lane is accessed by itself.
    pub is_dense: bool,
    /// The cells that it stores, in the order of their addresses; none if it loads.
    pub stored: SmallVec<[usize; 4]>,
}

#[derive(Default)]
pub struct Memory {
    pub cells: Vec<Cell>,
    pub groups: Vec<Group>,
    /// Whether some load reaches up to the next iteration's record, which must therefore exist.
    pub reads_ahead: bool,
}

impl Cell {
    pub fn size(&self) -> i64 {
        i64::from(self.ty.bits() / 8)
    }

    /// Those of its accesses that have this opcode.
    pub fn all<'a>(
        &'a self,
        function: &'a Function,
        opcode: Opcode,
    ) -> impl DoubleEndedIterator<Item = (Value, usize)> + Clone {
        self.accesses.iter().copied().filter(move |&(access, _)| function.opcode(access) == opcode)
    }

    pub fn has(&self, function: &Function, opcode: Opcode) -> bool {
        self.all(function, opcode).next().is_some()
    }

    pub fn is_always_accessed(&self, function: &Function, paths: Paths) -> bool {
        paths.always_meet(function, paths.blocks_of(function, self.accesses.iter().map(|access| access.0)))
    }

    fn is_always_stored(&self, function: &Function, paths: Paths) -> bool {
        paths.always_meet(function, paths.blocks_of(function, self.all(function, Opcode::Store).map(|store| store.0)))
    }

    /// The bytes between its places, if those are fields of short records.
    fn record_size(&self) -> Option<i64> {
        let size = self.address.step.as_signed()?.abs();
        (size % self.size() == 0 && (1..=Weave::MAX_FIELDS.into()).contains(&(size / self.size()))).then_some(size)
    }

    fn direction(&self) -> i64 {
        if self.address.step.offset() < 0 { -1 } else { 1 }
    }

    /// How far ahead `other` is, if it can be another field of the record that starts here.
    fn field_distance(&self, other: &Cell) -> Option<i64> {
        (self.ty == other.ty && self.address.step == other.address.step).then_some(())?;
        let distance = self.address.start.distance_to(other.address.start)? * self.direction();
        ((0..self.record_size()?).contains(&distance) && distance % self.size() == 0).then_some(distance)
    }

    /// The group of the records whose first field, in the direction of the loop, this is.
    fn group(&self) -> Group {
        let back = self.record_size().filter(|_| self.direction() < 0).map_or(0, |size| self.size() - size);
        Group {
            address: Affine { start: self.address.start.plus(back), ..self.address },
            element: self.ty,
            align: self.align.at_offset(self.size() as u64),
            is_dense: self.record_size().is_some(),
            stored: SmallVec::new(),
        }
    }
}

impl Group {
    /// The bytes of a record, if it is dense.
    pub fn record_size(&self) -> Option<u32> {
        self.is_dense.then(|| self.address.step.offset().unsigned_abs() as u32)
    }

    pub fn is_descending(&self) -> bool {
        self.is_dense && self.address.step.offset() < 0
    }
}

impl Memory {
    /// Adds the `Load` or `Store` at `position` in the loop.
    pub fn add(&mut self, function: &Function, access: Value, position: usize, address: Affine) -> Verdict<()> {
        let data = if function.opcode(access) == Opcode::Load { access } else { function.operand(access, 1) };
        let (ty, align) = (function.ty(data), function.stored(access).align());
        let is_small = |expr: Expr| expr.offset().unsigned_abs() < MAX_DISTANCE;
        require(is_small(address.start) && is_small(address.step), "its addresses are too far apart")?;
        let index = self.cells.iter().position(|cell| (cell.address, cell.ty) == (address, ty)).unwrap_or_else(|| {
            self.cells.push(Cell { address, ty, accesses: SmallVec::new(), align, is_readable: false, source: None });
            self.cells.len() - 1
        });
        let cell = &mut self.cells[index];
        cell.accesses.push((access, position));
        cell.align = cell.align.min(align);
        require(self.cells.len() <= MAX_CELLS, "it has too many accesses")
    }

    pub fn cell_of(&self, access: Value) -> &Cell {
        self.cells.iter().find(|cell| cell.accesses.iter().any(|own| own.0 == access)).expect("it is in the loop")
    }

    pub fn form_groups(&mut self, function: &Function, paths: Paths, unit: VectorUnit) -> Verdict<()> {
        self.cells.sort_by_key(|cell| cell.address.start.offset() * cell.direction());
        let is_sure: Vec<bool> = self.cells.iter().map(|cell| cell.is_always_accessed(function, paths)).collect();
        let can_mask = |cell: &Cell| unit.has_masked_access(cell.ty) && cell.record_size() == Some(cell.size());
        for first in 0..self.cells.len() {
            let cell = &self.cells[first];
            if cell.source.is_none() && cell.has(function, Opcode::Load) {
                let is_alone = cell.record_size().is_none_or(|size| size == cell.size());
                let is_possible = is_sure[first] || (is_alone && cell.is_readable) || can_mask(cell);
                require(is_possible, "it has a conditional load that may not be safe")?;
                self.group_loads(first, &is_sure);
            }
        }
        let mut pending: Vec<usize> =
            (0..self.cells.len()).filter(|&cell| self.cells[cell].has(function, Opcode::Store)).collect();
        while let Some(&first) = pending.first() {
            let (cell, cells) = (&self.cells[first], &self.cells);
            let step = cell.address.step.as_signed().ok_or("it stores with a stride that is not constant")?;
            require(step.abs() >= cell.size(), "it stores to the same place in several iterations")?;
            let is_stored = |&cell: &usize| cells[cell].is_always_stored(function, paths);
            require(is_stored(&first) || can_mask(cell), "it has a conditional store")?;
            let is_field =
                |&other: &usize| other == first || (cell.field_distance(&cells[other]).is_some() && is_stored(&other));
            let mut group = Group { stored: pending.iter().copied().filter(is_field).collect(), ..cell.group() };
            if group.stored.len() as i64 * cell.size() != step.abs() || !group.is_dense {
                group =
                    Group { address: cell.address, is_dense: false, stored: SmallVec::from_slice(&[first]), ..group };
            }
            pending.retain(|cell| !group.stored.contains(cell));
            group.stored.sort_by_key(|&cell| cells[cell].address.start.offset());
            self.groups.push(group);
        }
        Ok(())
    }

    /// All that lies between two places that the loop surely accesses can be read.
    fn group_loads(&mut self, first: usize, is_sure: &[bool]) {
        let (mut group, mut extent) = (self.cells[first].group(), self.cells[first].size());
        if !is_sure[first] {
            group.align = Align::ONE;
        }
        for (index, &is_accessed) in is_sure.iter().enumerate().skip(first) {
            let Some(distance) = self.cells[first].field_distance(&self.cells[index]).or((index == first).then_some(0))
            else {
                continue;
            };
            let cell = &mut self.cells[index];
            cell.source.get_or_insert((
                self.groups.len(),
                (cell.address.start.offset() - group.address.start.offset()) as i32,
            ));
            cell.is_readable |= is_sure[first];
            extent = if is_accessed { distance + cell.size() } else { extent };
        }
        self.reads_ahead |= group.record_size().is_some_and(|size| extent < size.into());
        self.groups.push(group);
    }
}
