"""Long chains of values, and many that are alive at once."""

from functools import reduce

from .module import Module, begin_with_cells, cell, leave_if


def straight_line(m: Module, size: int) -> None:
    """One block of loads and stores through two pointers that may alias."""
    m.declare("@cells = global [4097 x i64] zeroinitializer")
    state = m.begin_run()
    shifted = m.value("getelementptr i64, ptr @cells, i64 %one")
    for _ in range(size // 6):
        source = m.value(f"getelementptr i64, ptr {shifted}, i64 {m.random.randrange(4096)}")
        target = m.value(f"getelementptr i64, ptr @cells, i64 {m.random.randrange(4096)}")
        state = m.mix(state, m.value(f"load i64, ptr {source}"))
        m.emit(f"store i64 {state}, ptr {target}")
    m.finish(state)


def expression_chain(m: Module, size: int) -> None:
    """One expression, each value used once: overflows recursive tree walks."""
    state = m.begin_run()
    for index in range(size // 2):
        state = m.mix(state, "%one" if index % 2 else "")
    m.finish(state)


def live_across_calls(m: Module, size: int) -> None:
    """Call results that all stay live until the last call has returned."""
    results = [m.begin_run()]
    for _ in range(size // 5):
        results.append(m.value(f"call i64 @opaque(i64 {m.mix(results[-1])})"))
    m.finish(reduce(m.mix, reversed(results)))


def live_across_branches(m: Module, size: int, has_setjmp: bool) -> None:
    """Many values, all alive and now and then used through a long row of branches."""
    m.declare("declare i32 @_setjmp(ptr) returns_twice\n@place = global [32 x i64] zeroinitializer")
    state = m.begin_run()
    values = [m.value(f"call i64 @opaque(i64 {m.mix(state)})") for _ in range(size // 50)]
    for index in range(size // 8):
        leave_if(m, f"icmp slt i64 {state}, 0", f"join{index}")
        m.value("call i32 @_setjmp(ptr @place)" if has_setjmp and index % 16 == 0 else f"call i64 @opaque(i64 {state})")
        m.fall_into(f"join{index}")
        state = m.mix(state, m.random.choice(values))
    m.finish(reduce(m.mix, values, state))


def float_selects(m: Module, size: int) -> None:
    """A loop of selects between doubles, each with a constant of its own, and some with a division in one arm."""
    state = m.open_loop("choose", m.begin_run())
    number = m.value(f"sitofp i64 {state} to double")
    for index in range(size // 4):
        less = m.value(f"fcmp olt double {number}, {index}.25")
        other = m.value(f"{'fdiv' if index % 4 else 'fmul'} double {number}, 3.0")
        number = m.value(f"select i1 {less}, double {m.value(f'fadd double {number}, {index}.5')}, double {other}")
    m.finish(m.close_loop("choose", m.value(f"bitcast double {number} to i64"), m.value("add i64 %one, 2")))


def wide_arithmetic(m: Module, size: int) -> None:
    """One block of operations that legalization splits: carries, calls of the run-time library, long vectors."""
    m.declare("declare i64 @llvm.vector.reduce.xor.v8i64(<8 x i64>)")
    wide, lanes = m.value(f"sext i64 {m.begin_run()} to i128"), "splat (i64 1)"
    for index in range(size // 12):
        wide = m.value(f"add i128 {wide}, {m.value(f'sdiv i128 {wide}, {m.random.getrandbits(70) | 1}')}")
        lane = m.value(f"insertelement <8 x i64> {lanes}, i64 {m.value(f'trunc i128 {wide} to i64')}, i64 {index % 8}")
        lanes = m.value(f"add <8 x i64> {lanes}, {lane}")
    m.finish(m.value(f"call i64 @llvm.vector.reduce.xor.v8i64(<8 x i64> {lanes})"))


def parallel_lanes(m: Module, size: int) -> None:
    """An unrolled loop over an array: thousands of like operations on neighbours."""
    count = size // 6
    hidden = begin_with_cells(m, count)
    seed = m.value("trunc i64 %seed to i32")
    for index in range(count):
        lane = m.value(f"load i32, ptr {cell(m, index + count, hidden, 'i32')}")
        lane = m.value(f"add i32 {m.value(f'xor i32 {lane}, {seed}')}, {index}")
        m.emit(f"store i32 {lane}, ptr {cell(m, index, hidden, 'i32')}")
    m.finish(m.value("load i64, ptr @cells"))


def long_sum(m: Module, size: int) -> None:
    """One sum of products of neighbouring cells, each divided by a constant."""
    count = size // 5
    hidden, total = begin_with_cells(m, count), "%seed"
    for index in range(count):
        term = m.value(f"xor i64 {m.value(f'load i64, ptr {cell(m, index, hidden)}')}, %seed")
        total = m.value(f"add i64 {total}, {m.value(f'udiv i64 {term}, {index + 3}')}")
    m.finish(total)
