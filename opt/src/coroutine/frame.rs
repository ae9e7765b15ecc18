//! The layout of a coroutine's frame.

use std::cmp::Reverse;

use hardie_ir::{Align, IdVec, Value};

pub const RESUME: u64 = 0;
pub const DESTROY: u64 = 8;
/// The bytes of the two fields above.
pub const HEADER: u64 = 16;
pub const POINTER_ALIGN: Align = Align::of(8);
pub const INDEX_ALIGN: Align = Align::of(4);

pub fn promise_offset(align: Align) -> u64 {
    align.round_up(HEADER)
}

/// A slot or a value that needs room.
#[derive(Clone, Copy)]
pub struct Field {
    pub owner: Value,
    pub size: u64,
    pub align: Align,
}

pub struct Frame {
    /// Where each slot or value is, if it is in the frame.
    pub offsets: IdVec<Value, Option<u64>>,
    /// Where the number of the suspension is.
    pub index: u64,
    /// If the frame is aligned more strictly than its allocation: where the allocation's own address is.
    pub allocation: Option<u64>,
    /// The bytes to allocate.
    pub size: u64,
    pub align: Align,
}

impl Frame {
    /// The allocator is trusted for an alignment of `granted`. Owners are numbered below `value_count`.
    pub fn new(promise: Option<Field>, mut fields: Vec<Field>, granted: Align, value_count: usize) -> Self {
        fields.sort_by_key(|field| Reverse(field.align));
        let align = promise.iter().chain(&fields).map(|field| field.align).fold(POINTER_ALIGN, Align::max);
        let (mut offsets, mut end) = (IdVec::filled(value_count, None), HEADER);
        let mut place = |size: u64, align: Align| {
            let offset = align.round_up(end);
            end = offset.saturating_add(size.max(1));
            offset
        };
        for field in promise.iter().chain(&fields) {
            offsets[field.owner] = Some(place(field.size, field.align));
        }
        let index = place(4, INDEX_ALIGN);
        let allocation = (align > granted).then(|| place(8, POINTER_ALIGN));
        let size = align.round_up(end).saturating_add(allocation.map_or(0, |_| align.bytes()));
        Self { offsets, index, allocation, size, align }
    }
}
