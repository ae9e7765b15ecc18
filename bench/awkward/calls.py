"""Many functions, and awkward graphs of calls."""

from functools import reduce

from .module import Module, begin_with_cells, leave_if


def tiny_functions(m: Module, size: int) -> None:
    """Exported three-instruction functions, all called from one function."""
    for index in range(size // 4):
        m.begin(f"@tiny{index}(i64 %x)", "dso_local")
        m.finish(m.mix("%x"))
    state = m.begin_run()
    for index in range(size // 4):
        state = m.value(f"call i64 @tiny{index}(i64 {state})")
    m.finish(state)


def call_chain(m: Module, size: int) -> None:
    """Internal functions with one caller each; the program recurses N/6 frames deep."""
    callee = "@opaque"
    for level in range(size // 6):
        m.begin(f"@level{level}(i64 %x)")
        m.finish(m.mix(m.value(f"call i64 {callee}(i64 {m.mix('%x')})")))
        callee = f"@level{level}"
    m.begin_run()
    m.finish(m.value(f"call i64 {callee}(i64 %seed)"))


def call_tree(m: Module, size: int) -> None:
    """Two call sites per level, one of which runs: full inlining is exponential."""
    callee = "@opaque"
    for level in range(size // 14):
        m.begin(f"@level{level}(i64 %x) inlinehint")
        m.branch_on("icmp slt i64 %x, 0", "left", "right")
        for side in ("left", "right"):
            m.label(side)
            result = m.value(f"call i64 {callee}(i64 {m.mix('%x')})")
            m.emit(f"ret i64 {m.mix(result)}")
        m.lines.append("}")
        callee = f"@level{level}"
    m.begin_run()
    m.finish(m.value(f"call i64 {callee}(i64 %seed)"))


def many_arguments(m: Module, size: int) -> None:
    """A function with thousands of parameters, of which the first is constant and the last unused."""
    params = [f"%a{index}" for index in range(size // 30)]
    m.begin(f"@wide({', '.join(f'i64 {param}' for param in params)}) noinline")
    m.finish(reduce(m.mix, params[:-1]))
    state = m.begin_run()
    for _ in range(6):
        state = m.value(f"call i64 @wide(i64 1, {', '.join(f'i64 {m.mix(state)}' for _ in params[1:])})")
    m.finish(state)


def equal_functions(m: Module, size: int) -> None:
    """Local functions that stay out of line. Half are equal, and the others differ only in a variable of their own."""
    count = size // 6
    for index in range(count):
        m.lines.append(f"@own{index} = internal global i64 {index}")
        m.begin(f"@twin{index}(i64 %x) unnamed_addr noinline")
        m.emit(f"%y = load volatile i64, ptr @own{index * (index % 2)}", "%z = mul i64 %x, 3")
        m.finish(m.value("add i64 %y, %z"))
    state = m.begin_run()
    for index in range(count):
        state = m.value(f"call i64 @twin{index}(i64 {state})")
    m.finish(state)


def call_cycles(m: Module, size: int) -> None:
    """One strongly connected call graph, in which each function also ends in a call of itself."""
    count = size // 40  # Inlining around the cycles makes 40 instructions of each function's 10.
    for index in range(count):
        m.begin(f"@node{index}(i64 %x, i64 %fuel)")
        leave_if(m, "icmp eq i64 %fuel, 0", "end")
        state, fuel = "%x", m.value("sub i64 %fuel, 1")
        for callee in ((index + 1) % count, m.random.randrange(count), index):
            state = m.value(f"call i64 @node{callee}(i64 {m.value(f'add i64 {state}, {index}')}, i64 {fuel})")
        m.emit(f"ret i64 {state}")
        m.label("end")
        m.finish("%x")
    m.begin_run()
    m.finish(m.value(f"call i64 @node0(i64 %seed, i64 {m.value('add i64 %one, 7')})"))


def library_calls(m: Module, size: int) -> None:
    """Allocations that are never read, and calls on strings of their own, between branches."""
    m.declare("declare ptr @malloc(i64)\ndeclare void @free(ptr)\ndeclare ptr @strcpy(ptr, ptr)\n"
              "declare i32 @memcmp(ptr, ptr, i64)")
    hidden, state = begin_with_cells(m, 2), "%seed"
    for index in range(size // 12):
        m.declare(f'@text{index} = private constant [9 x i8] c"{index:08}\\00"')
        unread = m.value("call ptr @malloc(i64 16)")
        m.emit(f"store i64 {state}, ptr {unread}")
        leave_if(m, f"icmp eq i32 {m.value(f'call i32 @memcmp(ptr {hidden}, ptr @text{index}, i64 8)')}, 0", f"on{index}")
        m.value(f"call ptr @strcpy(ptr {hidden}, ptr @text{index})")
        m.fall_into(f"on{index}")
        m.emit(f"call void @free(ptr {unread})")
        state = m.mix(state, m.value("load i64, ptr @cells"))
    m.finish(state)
