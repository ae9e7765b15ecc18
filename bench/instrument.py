"""What instrumentation costs at run time."""

import tempfile
import zlib
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import corpus
from process import CLANG, Failed, Word, run
from speed import fastest

HERE = Path(__file__).resolve().parent
INFLATE_SOURCES = ["adler32.c", "crc32.c", "inffast.c", "inflate.c", "inftrees.c", "zutil.c"]
EXECUTIONS = 100_000


@dataclass(frozen=True)
class Check:
    """A ratio, and the range in which it passes."""

    meaning: str
    measure: Callable[[Namespace, Path], float]
    least: float = 0
    most: float = float("inf")


def workload(name: str) -> corpus.Workload:
    return corpus.load(HERE / "workloads", [name])[0]


def slowdown(instrumented: Path, plain: Path, rounds: int) -> float:
    """The CPU time of one program over that of another, which must print the same."""
    slow, fast = fastest([[instrumented], [plain]], rounds)
    if slow.output != fast.output:
        raise Failed("instrumentation has changed the program's output")
    return slow.cpu / fast.cpu


def fuzzing_time(fuzzer: Path, seed: int) -> float:
    """Starts from a stored, a fixed and a dynamic block, and forgets what it finds."""
    text = " ".join(str(number * number % 997) for number in range(200)).encode()
    with tempfile.TemporaryDirectory() as inputs:
        for index, (length, level) in enumerate([(20, 0), (40, 6), (len(text), 9)]):
            Path(inputs, str(index)).write_bytes(zlib.compress(text[:length], level))
        return run(fuzzer, f"-seed={seed}", f"-runs={EXECUTIONS}", "-max_len=512", inputs, cwd=fuzzer.parent).cpu


def fuzzing(options: Namespace, scratch: Path) -> float:
    """The two fuzzers take different paths, so each round has a seed of its own, and all rounds count."""
    folder = corpus.crate_folder(workload("zlib").crate) / "src" / "zlib"
    sources = [HERE / "fuzzing" / "inflate.c", *(folder / name for name in INFLATE_SOURCES)]
    compilers: dict[str, list[Word]] = {"hardie": [options.hardie, "cc"], "clang": [CLANG]}
    for name, compiler in compilers.items():
        run(*compiler, "-O2", "-fsanitize=fuzzer", f"-I{folder}", *sources, "-o", scratch / name)
    times = [[fuzzing_time(scratch / name, seed + 1) for name in compilers] for seed in range(options.rounds)]
    ours, theirs = (EXECUTIONS * len(column) / sum(column) for column in zip(*times, strict=True))
    print(f"  executions per second of CPU time: hardie {ours:.0f}, clang {theirs:.0f}")
    return ours / theirs


def cfi(options: Namespace, scratch: Path) -> float:
    sqlite = workload("sqlite")
    folder = corpus.crate_folder(sqlite.crate)
    words: list[Word] = [options.hardie, "cc", "-O2", "-w", "-flto", "-fvisibility=hidden", sqlite.driver]
    words += [*(folder / source for source in sqlite.sources), *(f"-I{folder / name}" for name in sqlite.include), "-lm"]
    run(*words, "-fsanitize=cfi", "-o", scratch / "checked")
    run(*words, "-o", scratch / "plain")
    return slowdown(scratch / "checked", scratch / "plain", options.rounds)


def overhead(name: str, instrumentation: str) -> Check:
    def measure(options: Namespace, scratch: Path) -> float:
        program = workload(name)
        module = program.module(corpus.Flavour("2", False, "x86-64"), "bc")
        run(options.hardie, module, f"--instrument={instrumentation}", "-o", scratch / "instrumented.o")
        run(options.hardie, module, "-o", scratch / "plain.o")
        return slowdown(program.link(scratch / "instrumented.o"), program.link(scratch / "plain.o"), options.rounds)

    return Check(f"the time of {name} with `{instrumentation}`, over that without", measure, most=1.05)


CHECKS = {
    "fuzzing": Check("libFuzzer's executions per second on zlib's inflate, over clang's", fuzzing, least=0.9),
    "cfi": Check("SQLite's time with `cfi`, over that without", cfi, most=1.03),
    "sampled-lua": overhead("lua", "loops:sampled"),
    "sampled-sqlite": overhead("sqlite", "loops:sampled"),
    "variants-lua": overhead("lua", "variants:loops,trace"),
    "variants-sqlite": overhead("sqlite", "variants:loops,trace"),
}


def main(options: Namespace) -> bool:
    if unknown := [name for name in options.names if name not in CHECKS]:
        raise SystemExit(f"no check `{unknown[0]}`; there are {', '.join(CHECKS)}")
    figures, missed = [], []
    for name in options.names or CHECKS:
        check = CHECKS[name]
        try:
            with tempfile.TemporaryDirectory() as scratch:
                ratio = check.measure(options, Path(scratch))
        except Failed as why:
            print(f"{name:16} FAILED {why}")
            missed.append(f"failed {name}")
            continue
        print(f"{name:16} {ratio:6.3f}  {check.meaning}")
        figures.append(f"{name} {ratio:.3f}")
        if not check.least <= ratio <= check.most:
            missed.append(f"misses {name}")
    print("; ".join(figures + missed))
    return not missed
