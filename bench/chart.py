"""Draws compile time against run time, for each level of hardie and of LLVM."""

import math
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import corpus
from process import Failed, Word, llvm_compile
from speed import SHORT_COMPILE, fastest

LEVELS = ["0", "1", "2"]
COLORS = {"hardie": "#c2410c", "LLVM": "#475569"}
BASE = ("LLVM", "2")
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 360, 70, 600, 30, 300
COMPILE_TICKS = {0.005: "1/200", 0.01: "1/100", 0.02: "1/50", 0.05: "1/20", 0.1: "1/10", 0.2: "1/5", 0.5: "1/2", 1: "1"}
RUN_TICKS: dict[float, str] = {1: "1", 1.5: "1.5", 2: "2", 3: "3", 5: "5"}

Setting = tuple[str, str]  # A compiler and its level.


@dataclass(frozen=True)
class Point:
    compile: float
    run: float


def measure(workload: corpus.Workload, options: Namespace, scratch: Path) -> dict[Setting, Point]:
    """The CPU seconds of each setting. Front ends give `-O1` and `-O2` the same IR."""
    compiles: dict[Setting, float] = {}
    programs: list[list[Word]] = []
    for compiler in COLORS:
        for level in LEVELS:
            module = workload.module(corpus.Flavour("0" if level == "0" else "2"), "bc")
            obj = scratch / f"{compiler}{level}.o"
            ours: list[Word] = [options.hardie, f"-O{level}", module, "-o", obj]
            command = ours if compiler == "hardie" else llvm_compile(level, module, obj)
            seconds = fastest([command], 1)[0].cpu
            compiles[compiler, level] = seconds if seconds >= SHORT_COMPILE else fastest([command], 3)[0].cpu
            programs.append([workload.link(obj)])
    runs = fastest(programs, options.rounds)
    if len({finished.output for finished in runs}) > 1:
        raise Failed(f"the builds of {workload.name} print different things")
    return {setting: Point(seconds, run.cpu) for (setting, seconds), run in zip(compiles.items(), runs, strict=True)}


def position(value: float, least: float, most: float, start: float, end: float) -> float:
    return round(start + (end - start) * math.log(value / least) / math.log(most / least), 1)


def draw(points: dict[Setting, Point]) -> str:
    compiles, runs = [point.compile for point in points.values()], [point.run for point in points.values()]

    def x(value: float) -> float:
        return position(value, min(compiles) / 1.4, max(compiles) * 1.4, LEFT, RIGHT)

    def y(value: float) -> float:
        return position(value, min(runs) / 1.15, max(runs) * 1.15, BOTTOM, TOP)

    def text(across: float, down: float, words: str, more: str = 'text-anchor="middle"') -> str:
        return f'<text x="{across}" y="{down}" {more}>{words}</text>'

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for tick, label in COMPILE_TICKS.items():
        if LEFT <= x(tick) <= RIGHT:
            parts += [f'<path d="M{x(tick)} {TOP}V{BOTTOM}" stroke="#e2e8f0"/>', text(x(tick), BOTTOM + 18, label)]
    for tick, label in RUN_TICKS.items():
        if TOP <= y(tick) <= BOTTOM:
            parts += [f'<path d="M{LEFT} {y(tick)}H{RIGHT}" stroke="#e2e8f0"/>', text(LEFT - 16, y(tick) + 4, label)]
    parts.append(text((LEFT + RIGHT) / 2, HEIGHT - 16, "Compile time, over LLVM -O2's"))
    upright = 'text-anchor="middle" transform="rotate(-90)"'
    parts.append(text(-(TOP + BOTTOM) / 2, 24, "Run time, over LLVM -O2's", upright))
    for compiler, color in COLORS.items():
        places = [(x(points[compiler, level].compile), y(points[compiler, level].run)) for level in LEVELS]
        line = " ".join(f"{across},{down}" for across, down in places)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{color}" stroke-dasharray="2 4"/>')
        for level, (across, down) in zip(LEVELS, places, strict=True):
            parts.append(f'<circle cx="{across}" cy="{down}" r="5" fill="{color}"/>')
            beside = down + 20 if level == LEVELS[-1] else down - 10
            parts.append(text(across, beside, f"{compiler} -O{level}", f'text-anchor="middle" fill="{color}"'))
    size = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def main(options: Namespace) -> bool:
    tables = []
    for workload in corpus.load(options.workloads, options.names):
        with tempfile.TemporaryDirectory() as scratch:
            tables.append(measure(workload, options, Path(scratch)))
    points = {
        setting: Point(
            geometric_mean(table[setting].compile / table[BASE].compile for table in tables),
            geometric_mean(table[setting].run / table[BASE].run for table in tables),
        )
        for setting in tables[0]
    }
    options.output.write_text(draw(points))
    for (compiler, level), point in points.items():
        print(f"{compiler:6} -O{level}  cpu {1 / point.compile:6.1f}x  run {point.run:5.2f}x")
    return True
