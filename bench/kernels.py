"""The run time of small loops of many kinds, each beside LLVM -O2's code for it."""

import hashlib
import re
import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import geometric_mean

from corpus import rust_libraries
from process import CACHE, CLANG, Failed, front_end_flags, llvm_compile, run
from speed import verdict

FOLDER = Path(__file__).resolve().parent / "kernels"
ENTRY_POINT = re.compile(r"^RUN!?\((\w+)", re.MULTILINE)


def link(obj: Path) -> Path:
    library = obj.with_suffix(".so")
    run("c++", "-shared", "-Wl,-Bsymbolic,--as-needed", obj, *rust_libraries(), "-o", library)
    return library


def prepare(source: Path, cpu: str) -> tuple[Path, Path]:
    """The unoptimized IR of a file and LLVM's library from it, both kept in the cache."""
    digest = hashlib.sha256(source.read_bytes() + (FOLDER / "kernel.h").read_bytes()).hexdigest()[:8]
    module = CACHE / f"kernels-{source.stem}-{cpu}-{digest}.bc"
    if not module.with_suffix(".so").exists():
        if source.suffix == ".rs":
            flags = "--edition=2024 --crate-type=lib --emit=llvm-bc -Copt-level=2 -Cno-prepopulate-passes"
            run("rustc", *flags.split(), "-Ccodegen-units=1", f"-Ctarget-cpu={cpu}", source, "-o", module)
        else:
            standard = "-std=c++20" if source.suffix == ".cpp" else "-std=c17"
            run(CLANG, *front_end_flags("2"), standard, f"-march={cpu}", "-c", source, "-o", module)
        run(*llvm_compile("2", module, module.with_suffix(".o")))
        link(module.with_suffix(".o"))
    return module, module.with_suffix(".so")


def compare(source: Path, names: list[str], options: Namespace, harness: Path) -> list[float]:
    module, theirs = prepare(source, options.cpu)
    ours = harness.with_name(f"{source.stem}.o")
    run(options.hardie, "-O2", module, "-o", ours)
    ratios = []
    for line in run(harness, link(ours), theirs, *names).output.decode().splitlines():
        name, our_sum, their_sum, *times = line.split()
        if our_sum != their_sum:
            raise Failed(f"the result of {name} differs from that of LLVM's build")
        mine, reference = map(float, times)
        ratios.append(mine / reference)
        print(f"{name:18}  run {ratios[-1]:5.2f}x  {mine * 1e9:7.0f} ns; LLVM {reference * 1e9:7.0f} ns")
    return ratios


def main(options: Namespace) -> bool:
    files = {source: ENTRY_POINT.findall(source.read_text()) for source in sorted(FOLDER.iterdir())}
    if unknown := set(options.names).difference(*files.values()):
        print("no such kernel:", *sorted(unknown))
        return False
    ratios, failed = [], []
    with tempfile.TemporaryDirectory() as scratch:
        harness = Path(scratch) / "harness"
        run("cc", "-O1", FOLDER / "harness.c", "-ldl", "-o", harness)
        for source, names in files.items():
            if chosen := [name for name in names if name in (options.names or names)]:
                try:
                    ratios += compare(source, chosen, options, harness)
                except Failed as why:
                    failed.append(source.name)
                    print(f"{source.name:18}  FAILED {why}")
    mean = {"run": geometric_mean(ratios), "worst": max(ratios)} if ratios else {}
    return verdict(mean, failed, options.require)
