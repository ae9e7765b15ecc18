"""Many slots, many accesses and large data."""

from itertools import pairwise

from .module import Module, begin_with_cells, cell, leave_if


def allocas(m: Module, size: int) -> None:
    """Unoptimized front-end output: many variables, assigned conditionally in many blocks."""
    state = m.begin_run()
    slots = [m.value("alloca i64") for _ in range(size // 13)]
    m.emit(*(f"store i64 %seed, ptr {slot}" for slot in slots))
    for index in range(len(slots)):
        state = m.mix(m.mix(state), m.value(f"load i64, ptr {m.random.choice(slots)}"))
        m.branch_on(f"icmp slt i64 {state}, 0", f"assign{index}", f"next{index}")
        m.label(f"assign{index}")
        m.emit(*(f"store i64 {state}, ptr {m.random.choice(slots)}" for _ in range(3)))
        m.fall_into(f"next{index}")
    m.finish(state)


def giant_initializer(m: Module, size: int) -> None:
    """A constant array of N padded structs (not N instructions), each with a relocation."""
    row = "{i8, i64, ptr}"
    rows = ",\n".join(f"{row} {{i8 1, i64 {m.constant()}, ptr @one}}" for _ in range(size))
    m.declare(f"@table = constant [{size} x {row}] [\n{rows}]")
    state = m.open_loop("rows", m.begin_run())
    for field, kind in ((1, "i64"), (2, "ptr")):
        address = m.value(f"getelementptr {row}, ptr @table, i64 %rows.i, i32 {field}")
        m.value(f"load {kind}, ptr {address}", f"%field{field}")
    state = m.mix(m.mix(state, "%field1"), m.value("load i64, ptr %field2"))
    m.finish(m.close_loop("rows", state, str(size)))


def adjacent_stores(m: Module, size: int) -> None:
    """Bytes that are stored one by one, in a random order: constants, and slices of one word."""
    count = size // 3
    hidden = begin_with_cells(m, count)
    for index in m.random.sample(range(count), count):
        byte = m.value(f"trunc i64 {m.value(f'lshr i64 %seed, {index % 8 * 8}')} to i8") if index & 64 else index % 7
        m.emit(f"store i8 {byte}, ptr {cell(m, index, hidden, 'i8')}")
    m.finish(m.value(f"load i64, ptr {cell(m, 1)}"))


def copied_temporaries(m: Module, size: int) -> None:
    """A struct that is moved from slot to slot as in Rust, with lifetimes; every fourth slot escapes."""
    m.begin_run()
    slots = [m.value("alloca [40 x i64]") for _ in range(size // 5)]
    m.emit(f"call void @llvm.memset.p0.i64(ptr {slots[0]}, i8 7, i64 320, i1 false)")
    for index, (source, target) in enumerate(pairwise(slots)):
        m.emit(f"call void @llvm.lifetime.start.p0(ptr {target})")
        m.emit(f"call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 320, i1 false)")
        if index:
            m.emit(f"call void @llvm.lifetime.end.p0(ptr {source})")
        if index % 4 == 0:
            m.value(f"call i64 @opaque(i64 {m.value(f'ptrtoint ptr {target} to i64')})")
    m.finish(m.value(f"load i64, ptr {cell(m, '%one', slots[-1])}"))


def wide_slot(m: Module, size: int) -> None:
    """One slot with thousands of fields, which are written and read at random."""
    count = size // 12
    state = m.begin_run()
    slot = m.value(f"alloca [{count} x i64]")
    m.emit(f"call void @llvm.memset.p0.i64(ptr {slot}, i8 1, i64 {8 * count}, i1 false)")
    for _ in range(2 * count):
        state = m.mix(state, m.value(f"load i64, ptr {cell(m, m.random.randrange(count), slot)}"))
        m.emit(f"store i64 {state}, ptr {cell(m, m.random.randrange(count), slot)}")
    m.finish(state)


def reloads(m: Module, size: int) -> None:
    """A loop that loads the same cells again after branches, some of which store to them."""
    hidden = begin_with_cells(m, 16)
    state = m.open_loop("again", "%seed")
    for index in range(size // 9):
        state = m.mix(state, m.value(f"load i64, ptr {cell(m, m.random.randrange(16), hidden)}"))
        leave_if(m, f"icmp slt i64 {state}, 0", f"join{index}")
        m.emit(f"store i64 {state}, ptr {cell(m, m.random.randrange(16), hidden)}")
        m.fall_into(f"join{index}")
    m.finish(m.close_loop("again", state, m.value("add i64 %one, 2")))


def tagged_fields(m: Module, size: int) -> None:
    """A struct with thousands of fields, each of which is accessed under its own TBAA tag."""
    count = size // 6
    fields = ", ".join(f"!1, i64 {8 * index}" for index in range(count))
    m.declare(f'!0 = !{{!"root"}}\n!1 = !{{!"long", !0, i64 0}}\n!2 = !{{!"wide", {fields}}}')
    hidden, state = begin_with_cells(m, count), "%seed"
    for index in range(count):
        m.declare(f"!{3 + index} = !{{!2, !1, i64 {8 * index}}}")
        other = m.random.randrange(count)
        state = m.mix(state, m.value(f"load i64, ptr {cell(m, other, hidden)}, !tbaa !{3 + other}"))
        m.emit(f"store i64 {state}, ptr {cell(m, index, hidden)}, !tbaa !{3 + index}")
    m.finish(state)


def nested_fields(m: Module, size: int) -> None:
    """One field of a field, again and again: the outer address is made each time, and dies once it is folded."""
    hidden, state = begin_with_cells(m, 4), "%seed"
    for _ in range(size // 5):
        m.emit(f"store volatile i64 {state}, ptr {cell(m, 1, cell(m, 2, hidden))}")
        state = m.mix(state)
    m.finish(state)
