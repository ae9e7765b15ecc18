"""Real projects, built with `hardie cc` and `cargo hardie`: their own tests, and their build times."""

import os
import re
import resource
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import corpus
import sources
from process import CACHE, CLANG, Failed, Finished, Word, run
from speed import fastest

HERE = Path(__file__).resolve().parent
LIMIT = 3600
RIPGREP = "ripgrep@15.2.0"
CRATES = {
    "aes@0.9.4": ["--all-features"],
    "bytes@1.12.2": [],
    "hashbrown@0.17.2": [],
    "memchr@2.8.4": [],
    "num-bigint@0.5.1": [],
    "rayon@1.12.0": [],
    "regex@1.13.2": [],
    "serde_json@1.0.158": [],
    "sha2@0.11.3": [],
    # Its test helpers must use this very copy.
    "tokio@1.55.1": ["--features=full,test-util", "--config=patch.crates-io.tokio.path='.'"],
}
# Modules of tests that are declared, but left out of the published crate.
UNPUBLISHED = {"regex@1.13.2": "tests/fuzz.rs"}
# Tests that expect a permission to be denied, and so fail for root with any compiler.
NOT_FOR_ROOT = {"tokio@1.55.1": "try_exists"}


@dataclass(frozen=True)
class Bench:
    """Where one check works, and the compiler that it checks."""

    hardie: Path
    folder: Path

    def checkout(self, source: Path) -> Path:
        copy = self.folder / "source"
        return copy if copy.exists() else Path(shutil.copytree(source, copy, symlinks=True))

    def with_compilers(self, source: Path, *commands: list[Word], lto: bool = False) -> bytes:
        """Runs the commands with Debian's own build flags, and returns what the last one prints."""
        env = {"CC": f"{self.hardie} cc", "CXX": f"{self.hardie} c++"}
        env["DEB_BUILD_MAINT_OPTIONS"] = "hardening=+all" + " optimize=+lto" * lto
        flags = run("dpkg-buildflags", "--dump", cwd=source, env=env).output.decode().splitlines()
        env |= dict(line.split("=", 1) for line in flags)
        return [run(*command, cwd=source, env=env, limit=LIMIT) for command in commands][-1].output

    def cargo(self, source: Path, *words: Word, ours: bool = True) -> Finished:
        program = self.hardie.with_name("cargo-hardie") if ours else "cargo"
        return run(program, *words, cwd=source, env={"CARGO_TARGET_DIR": str(self.folder / "target")}, limit=LIMIT)


def passed(pattern: str, output: bytes) -> str:
    count = sum(int(number) for number in re.findall(pattern, output.decode(errors="replace")))
    require(count > 0, "no test has run")
    return f"{count} tests pass"


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


def autotools(package: str, bench: Bench) -> str:
    steps: list[list[Word]] = [["autoreconf", "-i"], ["./configure"], ["make", "-j4"], ["make", "check"]]
    return passed(r"# PASS: +(\d+)", bench.with_compilers(bench.checkout(sources.debian(package)), *steps))


def cmake(package: str, bench: Bench) -> str:
    steps: list[list[Word]] = [["cmake", "-Bout"], ["cmake", "--build", "out", "-j4"]]
    steps += [["ctest", "--test-dir", "out", "--output-on-failure"]]
    output = bench.with_compilers(bench.checkout(sources.debian(package)), *steps, lto=True)
    return passed(r"0 tests failed out of (\d+)", output)


def meson(package: str, options: list[str], bench: Bench) -> str:
    steps: list[list[Word]] = [["meson", "setup", "out", "--buildtype=plain", *options], ["meson", "test", "-Cout", "--print-errorlogs"]]
    return passed(r"Ok: +(\d+)", bench.with_compilers(bench.checkout(sources.debian(package)), *steps))


def cargo_test(bench: Bench, source: Path, *words: str) -> str:
    return passed(r"test result: ok\. (\d+) passed", bench.cargo(source, "test", "--no-fail-fast", *words).output)


def crate_tests(crate: str, profile: str, bench: Bench) -> str:
    source = bench.checkout(sources.crate(crate))
    # A library's users resolve its dependencies afresh, and a mirror may lack a locked version.
    (source / "Cargo.lock").unlink(missing_ok=True)
    if crate in UNPUBLISHED:
        (source / UNPUBLISHED[crate]).touch()
    skipped = ["--", "--exact", "--skip", NOT_FOR_ROOT[crate]] if crate in NOT_FOR_ROOT and os.geteuid() == 0 else []
    return cargo_test(bench, source, f"--profile={profile}", *CRATES[crate], *skipped)


def sqlite_source() -> Path:
    return corpus.crate_folder(corpus.load(HERE / "workloads", ["sqlite"])[0].crate) / "sqlite3" / "sqlite3.c"


def install_ripgrep(bench: Bench, root: Path, ours: bool) -> Finished:
    return bench.cargo(bench.folder, "install", "--locked", "--force", "--root", root, RIPGREP, ours=ours)


def ripgrep(bench: Bench) -> str:
    install_ripgrep(bench, bench.folder, ours=True)
    query: list[Word] = ["-n", "-i", "-w", r"btree[a-z]+(page|cursor)", sqlite_source()]
    found = run(bench.folder / "bin" / "rg", *query).output
    require(found == run("grep", "-E", *query).output, "rg and grep find different lines")
    return f"rg finds the same {len(found.splitlines())} lines as grep"


def self_test(bench: Bench) -> str:
    return cargo_test(bench, HERE.parent)


def self_build(bench: Bench) -> str:
    bench.cargo(HERE.parent, "build", "--release", "--bin=hardie")
    module = corpus.load(HERE / "workloads", ["sqlite"])[0].module(corpus.Flavour("2", debug=True), "bc")
    compilers = [bench.hardie, bench.folder / "target" / "hardie" / "release" / "hardie"]
    first, second = (run(compiler, module, "-o", "-") for compiler in compilers)
    require(first.output == second.output, "the two compilers write different objects for SQLite")
    return f"the same object for SQLite, in {second.cpu:.2f} s instead of {first.cpu:.2f} s"


def faster(what: str, ours: Finished, theirs: Finished, bound: float) -> str:
    figures = f"{what}: {ours.cpu:.2f} s against {theirs.cpu:.2f} s, {theirs.cpu / ours.cpu:.2f}x"
    return figures if theirs.cpu >= bound * ours.cpu else f"{figures}, MISSES {bound}x"


def judged(*figures: str) -> str:
    report = "; ".join(figures)
    require("MISSES" not in report, report)
    return report


def time_sqlite(bench: Bench) -> str:
    words: list[Word] = ["-O2", "-w", "-c", sqlite_source(), "-o", bench.folder / "sqlite3.o"]
    return judged(faster("-O2", run(bench.hardie, "cc", *words), run(CLANG, *words), 7))


def time_ripgrep(bench: Bench) -> str:
    shutil.rmtree(bench.folder / "target", ignore_errors=True)
    roots = [bench.folder / "ours", bench.folder / "theirs"]
    build = faster("release", install_ripgrep(bench, roots[0], True), install_ripgrep(bench, roots[1], False), 2)
    text = bench.folder / "text"
    text.write_bytes(sqlite_source().read_bytes() * 20)
    searches = []
    for pattern in ["sqlite3Btree", r"(?i)page|cursor|journal", r"\w+\s+\w+\(\w+\s\*\w+\)"]:
        ours, theirs = fastest([[root / "bin" / "rg", "-n", pattern, text] for root in roots], 5)
        require(ours.output == theirs.output, f"the two builds find different lines for `{pattern}`")
        searches.append(faster(f"rg {pattern}", ours, theirs, round(1 / 1.1, 3)))
    return judged(build, *searches)


def time_dev(bench: Bench) -> str:
    shutil.rmtree(bench.folder / "target", ignore_errors=True)
    source = bench.checkout(sources.crate(RIPGREP))
    bench.cargo(source, "fetch", "--locked", ours=False)
    builds = [bench.cargo(source, "build", "--locked", ours=ours) for ours in (True, False)]
    edited = source / "crates" / "core" / "main.rs"
    before = edited.read_text()
    require("ExitCode::from(2)" in before, "the line to edit is missing")
    rounds = []
    for status in range(3, 10):
        edited.write_text(before.replace("ExitCode::from(2)", f"ExitCode::from({status})", 1))
        rounds.append([bench.cargo(source, "build", "--locked", ours=ours) for ours in (True, False)])
    edited.write_text(before)
    rebuilds = [min(column, key=lambda finished: finished.cpu) for column in zip(*rounds, strict=True)]
    return judged(faster("dev", builds[0], builds[1], 1), faster("one line", rebuilds[0], rebuilds[1], 1))


CHECKS: dict[str, Callable[[Bench], str]] = {
    "autotools-jansson": partial(autotools, "jansson"),
    "cmake-cjson": partial(cmake, "cjson"),
    "cmake-tinyxml2": partial(cmake, "tinyxml2"),
    "meson-fribidi": partial(meson, "fribidi", ["-Ddocs=false"]),
    **{
        f"{profile}-{crate.split('@')[0]}": partial(crate_tests, crate, profile)
        for profile in ("dev", "release")
        for crate in CRATES
    },
    "ripgrep": ripgrep,
    "self-build": self_build,
    "self-test": self_test,
    "time-sqlite": time_sqlite,
    "time-ripgrep": time_ripgrep,
    "time-dev": time_dev,
}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def attempt(name: str, options: Namespace) -> bool:
    start, kept = children_cpu(), CACHE / "projects" / name
    kept.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(shutil.which(options.hardie) or "").resolve(), kept if options.keep else Path(scratch))
        try:
            verdict = CHECKS[name](bench)
        except Failed as why:
            (kept / "log").write_bytes(why.printed)
            verdict = f"FAILED {why}" + f" (see {kept / 'log'})" * bool(why.printed)
    print(f"{name:20}{children_cpu() - start:7.1f} s  {verdict}", flush=True)
    return not verdict.startswith("FAILED")


def main(options: Namespace) -> bool:
    prefixes = tuple(options.names or [""])
    if unknown := [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in CHECKS)]:
        raise SystemExit(f"no check starts with `{unknown[0]}`; see --list")
    names = [name for name in CHECKS if name.startswith(prefixes)]
    if options.list:
        print("\n".join(names))
        return True
    failed = [name for name in names if not attempt(name, options)]
    print(f"{len(names) - len(failed)} of {len(names)} hold" + "".join(f"; failed {name}" for name in failed))
    return not failed
