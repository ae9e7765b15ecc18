"""Awkward control flow without counted loops."""

from functools import reduce

from .module import Incoming, Module, leave_if


def diamonds(m: Module, size: int) -> None:
    """If/else after if/else: a dominator tree as deep as the function is long."""
    state = m.begin_run()
    for index in range(size // 10):
        left, right = f"left{index}", f"right{index}"
        m.branch_on(f"icmp slt i64 {state}, {m.constant()}", left, right)
        m.label(left)
        from_left = m.mix(m.value(f"call i64 @opaque(i64 {state})"))
        m.emit(f"br label %join{index}")
        m.label(right)
        from_right = m.mix(state)
        m.fall_into(f"join{index}")
        state = m.phi([(from_left, left), (from_right, right)])
    m.finish(state)


def switch(m: Module, size: int, stride: int) -> None:
    """One switch with keys `stride` apart (mod 2**32); every case and the default run."""
    cases = range(size // 3)
    m.begin("@select(i32 %key, i64 %x) noinline")
    arms = "\n    ".join(f"i32 {case * stride % 2**32}, label %case{case}" for case in cases)
    m.emit(f"switch i32 %key, label %join [\n    {arms}]")
    results = [("%x", "entry")]
    for case in cases:
        m.label(f"case{case}")
        results.append((m.mix("%x"), m.block))
        m.emit("br label %join")
    m.label("join")
    m.finish(m.phi(results))
    state = m.open_loop("keys", m.begin_run())
    key = m.value(f"trunc i64 {m.value(f'mul i64 %keys.i, {stride}')} to i32")
    state = m.value(f"call i64 @select(i32 {key}, i64 {state})")
    m.finish(m.close_loop("keys", state, str(len(cases) + 1)))


def interpreter(m: Module, size: int) -> None:
    """Computed goto as clang emits it: one indirectbr, 24 values live in every handler."""
    handlers = [f"op{index}" for index in range(size // 9)]
    targets = [*handlers, "halt"]
    table = ", ".join(f"ptr blockaddress(@run, %{name})" for name in targets)
    m.declare(f"@program = internal constant [{len(targets)} x ptr] [{table}]")
    m.begin_run()
    registers = [f"%r{index}" for index in range(24)]
    outgoing = {"entry": [m.mix("%seed") for _ in registers]}
    m.emit("br label %dispatch")
    for handler in handlers:
        m.label(handler)
        values = outgoing[handler] = registers.copy()
        for target in m.random.sample(range(len(values)), 4):
            values[target] = m.mix(values[target], values[target - 1])
        m.emit("br label %dispatch")
    m.label("dispatch")
    for index, register in enumerate(registers):
        m.phi(((values[index], block) for block, values in outgoing.items()), register)
    m.phi([("0", "entry"), *(("%next", handler) for handler in handlers)], "%pc")
    m.emit("%next = add i64 %pc, %one", "%slot = getelementptr ptr, ptr @program, i64 %pc")
    labels = ", ".join(f"label %{name}" for name in targets)
    m.emit("%target = load ptr, ptr %slot", f"indirectbr ptr %target, [{labels}]")
    m.label("halt")
    m.finish(reduce(m.mix, registers))


def phi_fan_in(m: Module, size: int) -> None:
    """A ladder of early exits, all into one block with two phis."""
    state = m.begin_run()
    exits: list[Incoming] = []
    for index in range(size // 4):
        state = m.mix(state)
        exits.append((state, m.block))
        m.branch_on(f"icmp ult i64 {state}, {m.constant()}", "exit", f"rung{index}")
        m.label(f"rung{index}")
    exits.append((state, m.fall_into("exit")))
    m.finish(m.mix(m.phi(exits), m.phi((m.constant(), block) for _, block in exits)))


def irreducible(m: Module, size: int) -> None:
    """A state machine of random jumps, taken until its fuel runs out."""
    count = size // 8
    jumps = [(node + 2 + m.random.randrange(count - 1)) % count for node in range(count)]
    predecessors = [[node - 1] for node in range(count)]
    for node, target in enumerate(jumps):
        predecessors[target].append(node)
    m.begin_run()
    m.fall_into("node-1")
    m.emit("%state-1 = add i64 %seed, 0", f"%fuel-1 = mul i64 %one, {20 * count}")
    m.emit("br label %node0")
    for node, target in enumerate(jumps):
        m.label(f"node{node}")
        state = m.phi((f"%state{source}", f"node{source}") for source in predecessors[node])
        fuel = m.phi((f"%fuel{source}", f"node{source}") for source in predecessors[node])
        m.mix(state, name=f"%state{node}")
        m.value(f"sub i64 {fuel}, 1", f"%fuel{node}")
        signs = m.value(f"or i64 %state{node}, %fuel{node}")
        m.branch_on(f"icmp sge i64 {signs}, 0", f"node{target}", f"node{node + 1}")
    m.label(f"node{count}")
    m.finish(f"%state{count - 1}")


def begin_unwinding_run(m: Module) -> tuple[str, str]:
    """Start `@run` with a personality, and return its seed and a callee that might throw."""
    m.declare("declare i32 @__gcc_personality_v0(...)\n@callee = global ptr @opaque")
    return m.begin_run("personality ptr @__gcc_personality_v0"), m.value("load volatile ptr, ptr @callee")


def invokes(m: Module, size: int) -> None:
    """Constructors in sequence; each landing pad joins one chain of destructors. None throws."""
    state, callee = begin_unwinding_run(m)
    count = size // 8
    for index in range(count):
        edges = f"to label %ok{index} unwind label %pad{index}"
        result = m.value(f"invoke i64 {callee}(i64 {state}) {edges}")
        m.label(f"pad{index}")
        caught = m.value("landingpad {ptr, i32} cleanup")
        m.fall_into(f"clean{index}")
        later = f", [%error{index + 1}, %clean{index + 1}]" if index + 1 < count else ""
        m.value(f"phi {{ptr, i32}} [{caught}, %pad{index}]{later}", f"%error{index}")
        m.value(f"call i64 @opaque(i64 {state})")
        m.emit(f"br label %clean{index - 1}" if index else "resume {ptr, i32} %error0")
        m.label(f"ok{index}")
        state = m.mix(result)
    m.finish(state)


def catch_list(m: Module, size: int) -> None:
    """Many calls that share one landing pad, which catches as many types. None throws."""
    state, callee = begin_unwinding_run(m)
    count = size // 4
    for index in range(count):
        m.declare(f"@type{index} = global i8 0")
        result = m.value(f"invoke i64 {callee}(i64 {state}) to label %ok{index} unwind label %pad")
        m.label(f"ok{index}")
        state = m.mix(result)
    m.emit(f"ret i64 {state}")
    m.label("pad")
    m.value("landingpad {ptr, i32} " + " ".join(f"catch ptr @type{index}" for index in range(count)))
    m.finish("0")


def twin_switches(m: Module, size: int) -> None:
    """Two switches with the same targets, a long chain apart: the worst case of simple dominator algorithms."""
    count = size // 6
    state = m.begin_run()
    arms = " ".join(f"i64 {case + 2}, label %arm{case}" for case in range(count))
    m.emit(f"switch i64 %one, label %start [{arms}]")
    m.label("start")
    for index in range(count):
        state = m.value(f"call i64 @opaque(i64 {state})")
        m.branch_on(f"icmp eq i64 {state}, {index}", "done", f"link{index}")
        m.label(f"link{index}")
    m.emit(f"switch i64 {state}, label %done [{arms}]")
    for case in range(count):
        m.label(f"arm{case}")
        result = m.value(f"call i64 @opaque(i64 {case})")
        m.emit(f"ret i64 {result}")
    m.label("done")
    m.finish("%seed")


def compare_chain(m: Module, size: int, predicate: str) -> None:
    """One value compared with constant after constant; the arms are computed at the top, and many are alike."""
    m.begin_run()
    count = size // 6
    results = [m.value(f"mul i64 %seed, {2 * index + 3}") for index in range(count)]
    key = m.value(f"mul i64 %one, {3 * (count - 1)}")
    for index in range(count):
        leave_if(m, f"icmp {predicate} i64 {key}, {3 * index}", f"arm{index}")
    m.emit("ret i64 0")
    for index, result in enumerate(results):
        m.label(f"arm{index}")
        m.emit(f"ret i64 {m.value(f'call i64 @opaque(i64 {result if index % 2 else 5})')}")
    m.lines.append("}")


def flag_ladder(m: Module, size: int) -> None:
    """Each branch tests a flag that the branch before it has set, so jumps can be threaded from end to end."""
    state = m.begin_run()
    flag = "%one"
    for index in range(size // 10):
        m.branch_on(f"icmp eq i64 {flag}, 0", f"low{index}", f"high{index}")
        m.label(f"low{index}")
        low = m.value(f"call i64 @opaque(i64 {state})")
        m.emit(f"br label %join{index}")
        m.label(f"high{index}")
        high = m.mix(state)
        m.fall_into(f"join{index}")
        flag = m.phi([("1", f"low{index}"), ("0", f"high{index}")])
        state = m.phi([(low, f"low{index}"), (high, f"high{index}")])
    m.finish(state)


def small_switches(m: Module, size: int) -> None:
    """Switch after switch that only chooses a constant, so each becomes a table."""
    state = m.begin_run()
    for index in range(size // 10):
        arms = [f"arm{index}.{case}" for case in range(5)]
        listed = " ".join(f"i64 {case}, label %{arm}" for case, arm in enumerate(arms))
        m.emit(f"switch i64 {m.value(f'lshr i64 {state}, 61')}, label %join{index} [{listed}]")
        origins = [m.block, *arms]
        for arm in arms:
            m.label(arm)
            m.emit(f"br label %join{index}")
        m.label(f"join{index}")
        state = m.mix(state, m.phi((m.constant(), origin) for origin in origins))
    m.finish(state)
