"""Debug information: that it is valid, changes no code, and locates as many variables as LLVM's."""

import json
import tempfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus
from process import LLVM, Failed, llvm_compile, run

DWARFDUMP = "llvm-dwarfdump" + LLVM


def statistics(obj: Path) -> dict[str, float]:
    """The share of scope bytes in which variables have a location, and how many variables have one."""
    counts = json.loads(run(DWARFDUMP, "--statistics", obj).output)
    covered = counts["sum_all_variables(#bytes in parent scope covered by DW_AT_location)"]
    return {
        "bytes": covered / counts["sum_all_variables(#bytes in parent scope)"],
        "variables": counts["#source variables with location"],
    }


def reference(module: Path) -> dict[str, float]:
    """The statistics of LLVM's object at -O2, kept in the cache."""
    obj, kept = module.with_suffix(".llvm.o"), module.with_suffix(".llvm.json")
    if not kept.exists():
        if not obj.exists():
            run(*llvm_compile("2", module, obj))
        kept.write_text(json.dumps(statistics(obj)))
    figures: dict[str, float] = json.loads(kept.read_text())
    return figures


def stripped(module: Path) -> Path:
    bare = module.with_suffix(".stripped.bc")
    if not bare.exists():
        run("opt" + LLVM, "--strip-debug", module, "-o", bare)
    return bare


def linked_code(workload: corpus.Workload, obj: Path) -> bytes:
    """The machine code of an object, after linking has filled in its relocations."""
    code = run("llvm-objcopy" + LLVM, "-O", "binary", "--only-section=.text", workload.link(obj), "-").output
    if not code:
        raise Failed("the program has no code")
    return code


def check(workload: corpus.Workload, level: str, options: Namespace) -> tuple[bool, str]:
    """Whether all holds for one module, and the line that says so."""
    module = workload.module(corpus.Flavour(level, debug=True, cpu=options.cpu), "bc")
    with tempfile.TemporaryDirectory() as scratch:
        described, bare = Path(scratch, "described.o"), Path(scratch, "bare.o")
        try:
            run(options.hardie, f"-O{level}", module, "-o", described)
            run(DWARFDUMP, "--verify", "--quiet", described)
            run(options.hardie, f"-O{level}", stripped(module), "-o", bare)
            if linked_code(workload, described) != linked_code(workload, bare):
                raise Failed("debug information changes the code")
            if level == "0":
                return True, "valid, same code"
            ours, theirs = statistics(described), reference(module)
        except Failed as why:
            return False, f"FAILED {why}"
    ratios = {key: ours[key] / theirs[key] for key in ours}
    missed = [key for key, ratio in ratios.items() if ratio < options.least]
    return not missed, (
        f"valid, same code  bytes {ours['bytes']:.1%} of LLVM's {theirs['bytes']:.1%}: {ratios['bytes']:.2f}x"
        f"  variables {ours['variables']} of {theirs['variables']}: {ratios['variables']:.2f}x"
        + "".join(f"; misses {key}" for key in missed)
    )


def main(options: Namespace) -> bool:
    print("bytes: the share of scope bytes in which a variable has a location.  variables: how many have one.")
    levels = [options.level] if options.level else ["0", "2"]
    jobs = [(workload, level) for workload in corpus.load(options.workloads, options.names) for level in levels]
    passed = 0
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda job: check(job[0], job[1], options), jobs)
        for (workload, level), (holds, line) in zip(jobs, results, strict=True):
            print(f"{workload.name:10}-O{level}  {line}", flush=True)
            passed += holds
    print(f"{passed} of {len(jobs)} hold")
    return passed == len(jobs)
