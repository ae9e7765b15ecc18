"""Run by gdb: steps through a program by instructions, and prints each local that has a value where a line starts."""

import gdb

MOST_STEPS = 20000


def scalars(name, value):
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_STRUCT:
        for field in kind.fields():
            yield from scalars(f"{name}.{field.name}", value[field])
    elif kind.code == gdb.TYPE_CODE_INT and not value.is_optimized_out:
        yield name, int(value)


def lines(frame):
    """The line of `frame`, and those of the calls that have led to it."""
    while frame is not None:
        yield str(frame.find_sal().line)
        frame = frame.older()


def show(frame, line):
    block, place = frame.block(), "<".join(lines(frame))
    while block is not None:
        for symbol in block:
            # A variable that is declared on this line or later has no value yet.
            if (symbol.is_argument or symbol.is_variable) and symbol.line < line:
                for name, number in scalars(symbol.name, symbol.value(frame)):
                    print("@", place, name, number)
        block = None if block.function else block.superblock


gdb.execute("set suppress-cli-notifications on")
gdb.execute("break main")
gdb.execute("run")
last = None
for _ in range(MOST_STEPS):
    frame = gdb.newest_frame()
    place = frame.find_sal()
    if place.symtab is None or not place.symtab.filename.endswith("random.c"):
        print("@ done")
        break
    # At a call that is inlined, the line is the caller's and the instruction is the callee's.
    if place.line != last and place.line == gdb.find_pc_line(frame.pc()).line:
        show(frame, place.line)
        last = place.line
    gdb.execute("stepi", to_string=True)
