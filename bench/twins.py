"""toy's examples beside the same programs in C, with the same checks, under clang -O2."""

import argparse
from pathlib import Path

from process import CACHE, CLANG, run

ROOT = Path(__file__).resolve().parent.parent
# Each program with an argument that keeps it busy for about a second.
ARGUMENTS = {"machine": "200000", "ray_tracer": "1600", "sorting": "3000000"}


def ratio(toy: Path, name: str, rounds: int) -> float:
    ours, theirs = CACHE / f"twin-{name}.toy", CACHE / f"twin-{name}.clang"
    run(toy, "build", ROOT / "toy" / "examples" / f"{name}.toy", "-o", ours)
    run(CLANG, "-O2", "-fwrapv", "-fno-math-errno", ROOT / "bench" / "twins" / f"{name}.c", "-lm", "-o", theirs)
    runs = [(run(ours, ARGUMENTS[name]), run(theirs, ARGUMENTS[name])) for _ in range(rounds)]
    if any(own.output != other.output for own, other in runs):
        raise SystemExit(f"{name}: the two programs print different things")
    own_time, other_time = (min(pair[side].cpu for pair in runs) for side in (0, 1))
    print(f"{name:12} toy {own_time:6.3f} s   C {other_time:6.3f} s   {own_time / other_time:.2f}")
    return own_time / other_time


def main(options: argparse.Namespace) -> bool:
    """`toy` is the one beside `hardie`."""
    toy = Path(options.hardie).with_name("toy")
    worst = max(ratio(toy, name, options.rounds) for name in options.names or ARGUMENTS)
    print(f"worst {worst:.2f}")
    return bool(worst <= options.most)
