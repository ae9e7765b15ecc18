"""Many loops, deep ones and long ones."""

from functools import reduce

from .module import Module, begin_with_cells, cell, close_counter, leave_if, open_counter


def loop_nest(m: Module, size: int) -> None:
    """Loops inside loops; the outermost, middle and innermost run twice, the rest once."""
    depth = size // 9
    state = m.begin_run()
    two = m.value("add i64 %one, 1")
    for level in range(depth):
        state = m.open_loop(f"loop{level}", state)
    for level in reversed(range(depth)):
        trips = two if level in (0, depth // 2, depth - 1) else "%one"
        state = m.close_loop(f"loop{level}", state, trips)
    m.finish(state)


def sibling_loops(m: Module, size: int) -> None:
    """Small loops one after another, all with the same unknown trip count."""
    state = m.begin_run()
    trips = m.value("add i64 %one, 4")
    for index in range(size // 9):
        state = m.close_loop(f"loop{index}", m.open_loop(f"loop{index}", state), trips)
    m.finish(state)


def array_loops(m: Module, size: int, kind: str) -> None:
    """Many loops that one pass transforms: those of a `kind` of plain, short, checked, switched, filling or summing."""
    hidden = begin_with_cells(m, 64)
    trips, length = m.value("add i64 %one, 40"), m.value("add i64 %one, 60")
    m.emit("store i64 %seed, ptr @cells")
    for index in range(size // 14):
        counter = open_counter(m, name := f"loop{index}")
        if kind == "checked":
            leave_if(m, f"icmp uge i64 {counter}, {m.value(f'add i64 {length}, {index % 3}')}", "panic")
        if kind == "switched":
            leave_if(m, f"icmp ult i64 %seed, {m.constant()}", f"{name}.skip")
        target = "@sink" if kind == "summing" else cell(m, counter, hidden)
        addend = m.value(f"load i64, ptr {cell(m, counter)}")
        total = m.value(f"add i64 {m.value(f'load i64, ptr {target}')}, {m.value(f'xor i64 {addend}, {index}')}")
        m.emit(f"store i64 {0 if kind == 'filling' else total}, ptr {target}")
        m.fall_into(f"{name}.skip")
        close_counter(m, name, 3 if kind == "short" else trips)
    m.emit(f"ret i64 {m.mix(m.value('load i64, ptr @sink'), m.value('load i64, ptr @cells'))}")
    m.label("panic")
    m.emit("call void @llvm.trap()", "unreachable")
    m.lines.append("}")


def long_loop(m: Module, size: int) -> None:
    """One loop full of invariants, wide constants and addresses that move with its counter."""
    count = size // 8
    hidden = begin_with_cells(m, 3 * count)
    state = m.open_loop("long", "%seed")
    for index in range(count):
        place = cell(m, m.value(f"add nsw i64 {m.value(f'mul nsw i64 %long.i, {index}')}, 1"), hidden)
        state = m.mix(state, m.value(f"mul i64 %seed, {m.random.getrandbits(62)}"))
        m.emit(f"store i64 {m.value(f'xor i64 {state}, {m.random.getrandbits(62)}')}, ptr {place}")
    m.finish(m.close_loop("long", state, m.value("add i64 %one, 2")))


def loop_exits(m: Module, size: int) -> None:
    """One loop with many exits, each of which uses a value from inside it."""
    state = m.open_loop("many", m.begin_run())
    states = []
    for index in range(size // 7):
        states.append(state := m.mix(state))
        leave_if(m, f"icmp eq i64 {state}, %many.i", f"exit{index}")
    m.emit(f"ret i64 {m.close_loop('many', state, m.value('add i64 %one, 2'))}")
    for index, state in enumerate(states):
        m.label(f"exit{index}")
        m.emit(f"ret i64 {m.mix(state)}")
    m.lines.append("}")


def rotating_phis(m: Module, size: int) -> None:
    """A loop whose many phis each take their neighbour: one long cycle of moves, and a slow spread of facts."""
    count = size // 3
    m.begin_run()
    open_counter(m, "turn")
    phis = [m.phi([("0" if n else "%seed", "entry"), (f"%p{(n - 1) % count}", "turn.latch")], f"%p{n}")
            for n in range(count)]
    close_counter(m, "turn", m.value("add i64 %one, 4"))
    m.finish(reduce(m.mix, phis))


def inlined_loops(m: Module, size: int) -> None:
    """Calls of a function that must be inlined, with a slot, a loop and `noalias` parameters."""
    m.begin("@step(ptr noalias %to, ptr noalias %from, i64 %count) alwaysinline")
    slot = m.value("alloca i64")
    m.emit(f"store volatile i64 %count, ptr {slot}")
    state = m.mix(m.open_loop("each", "%count"), m.value("load i64, ptr %from"))
    m.emit(f"store i64 {state}, ptr %to")
    m.finish(m.close_loop("each", state, "%count"))
    hidden, state = begin_with_cells(m, 1), "%seed"
    for _ in range(size // 20):
        state = m.mix(state, m.value(f"call i64 @step(ptr {hidden}, ptr @seed, i64 %one)"))
    m.finish(state)
