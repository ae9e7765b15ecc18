"""The text of a module, and the pieces that several shapes share."""

import random
from collections.abc import Iterable

PRELUDE = r"""target triple = "x86_64-pc-linux-gnu"
@seed = global i64 88172645463325252
@one = global i64 1
@sink = global i64 0
@format = private constant [9 x i8] c"%016llx\0A\00"
declare i32 @printf(ptr, ...)
declare i64 @llvm.fshl.i64(i64, i64, i64)
define i64 @opaque(i64 %x) noinline {
  store volatile i64 %x, ptr @sink
  %y = load volatile i64, ptr @sink
  ret i64 %y
}
define i32 @main() {
  %seed = load volatile i64, ptr @seed
  %sum = call i64 @run(i64 %seed)
  call i32 (ptr, ...) @printf(ptr @format, i64 %sum)
  ret i32 0
}"""

Incoming = tuple[str, str]  # A phi's value and the block it comes from.


class Module:
    """The text of a module; instructions go to the end of its last function."""

    def __init__(self) -> None:
        self.declarations = [PRELUDE]
        self.lines: list[str] = []
        self.random = random.Random(1)
        self.block = ""

    def emit(self, *instructions: str) -> None:
        self.lines.extend(f"  {text}" for text in instructions)

    def declare(self, text: str) -> None:
        self.declarations.append(text)

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name

    def fall_into(self, name: str) -> str:
        """Branch to a new block and return the name of the block just left."""
        previous = self.block
        self.emit(f"br label %{name}")
        self.label(name)
        return previous

    def value(self, instruction: str, name: str = "") -> str:
        name = name or f"%v{len(self.lines)}"
        self.emit(f"{name} = {instruction}")
        return name

    def phi(self, incoming: Iterable[Incoming], name: str = "") -> str:
        return self.value("phi i64 " + ", ".join(f"[{v}, %{b}]" for v, b in incoming), name)

    def begin(self, signature: str, linkage: str = "internal") -> None:
        self.lines.append(f"define {linkage} i64 {signature} {{")
        self.label("entry")

    def begin_run(self, attributes: str = "") -> str:
        self.begin(f"@run(i64 %seed) noinline {attributes}", "dso_local")
        self.value("load volatile i64, ptr @one", "%one")
        return "%seed"

    def finish(self, result: str) -> None:
        self.emit(f"ret i64 {result}")
        self.lines.append("}")

    def constant(self) -> str:
        return str(self.random.getrandbits(30) | 1)

    def mix(self, left: str, right: str = "", name: str = "") -> str:
        """Combine two values (or one and a constant) reversibly, in two instructions."""
        operation = self.random.choice(("add", "sub", "xor"))
        x = self.value(f"{operation} i64 {left}, {right or self.constant()}")
        rotate = f"call i64 @llvm.fshl.i64(i64 {x}, i64 {x}, i64 {self.random.randrange(1, 64)})"
        return self.value(self.random.choice((rotate, f"mul i64 {x}, {self.constant()}")), name)

    def branch_on(self, comparison: str, taken: str, other: str) -> None:
        self.emit(f"br i1 {self.value(comparison)}, label %{taken}, label %{other}")

    def open_loop(self, name: str, state: str) -> str:
        """Start a loop counted by `%NAME.i` and return the state it carries."""
        before = self.fall_into(name)
        self.phi([("0", before), (f"%{name}.next", f"{name}.latch")], f"%{name}.i")
        return self.phi([(state, before), (f"%{name}.out", f"{name}.latch")])

    def close_loop(self, name: str, state: str, trips: str) -> str:
        self.fall_into(f"{name}.latch")
        self.mix(state, f"%{name}.i", f"%{name}.out")
        self.value(f"add i64 %{name}.i, 1", f"%{name}.next")
        self.branch_on(f"icmp ult i64 %{name}.next, {trips}", name, f"{name}.done")
        self.label(f"{name}.done")
        return f"%{name}.out"


def cell(m: Module, index: object, base: str = "@cells", kind: str = "i64") -> str:
    return m.value(f"getelementptr inbounds {kind}, ptr {base}, i64 {index}")


def begin_with_cells(m: Module, count: int) -> str:
    """Start `@run` beside an array, and return its address in a form that the optimizer cannot follow."""
    m.declare(f"@cells = global [{count} x i64] zeroinitializer\n@hidden = global ptr @cells")
    m.begin_run()
    return m.value("load volatile ptr, ptr @hidden")


def open_counter(m: Module, name: str) -> str:
    """Start a loop that carries nothing but its counter."""
    return m.phi([("0", m.fall_into(name)), (f"%{name}.next", f"{name}.latch")], f"%{name}.i")


def close_counter(m: Module, name: str, trips: object) -> None:
    m.value(f"add nuw nsw i64 %{name}.i, 1", f"%{name}.next")
    m.fall_into(f"{name}.latch")
    m.branch_on(f"icmp ult i64 %{name}.next, {trips}", name, f"{name}.done")
    m.label(f"{name}.done")


def leave_if(m: Module, comparison: str, target: str) -> None:
    rest = f"rest{len(m.lines)}"
    m.branch_on(comparison, target, rest)
    m.label(rest)
