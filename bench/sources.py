"""Fetches the sources of real projects into the cache."""

import os
import shutil
import tempfile
from pathlib import Path

from process import CACHE, Word, run

SOURCES = CACHE / "sources"


def debian(package: str) -> Path:
    """The patched source of a package of the running Debian release. The system's own lists stay as they are."""
    folder = SOURCES / package
    if not folder.exists():
        options = _apt_options()
        with tempfile.TemporaryDirectory(dir=SOURCES) as scratch:
            run("apt-get", *options, "source", package, cwd=Path(scratch))
            next(path for path in Path(scratch).iterdir() if path.is_dir()).rename(folder)
    return folder


def _apt_options() -> list[Word]:
    state = SOURCES / "apt"
    lists, entry = state / "lists", state / "sources.list"
    options: list[Word] = [f"-oDir::Etc::SourceList={entry}", f"-oDir::Etc::SourceParts={os.devnull}"]
    options += [f"-oDir::State::Lists={lists}", f"-oDir::Cache={state}"]
    if not any(lists.glob("*Sources*")):
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        archives = run("apt-get", "indextargets", "--format=deb-src $(REPO_URI) $(CODENAME) main", "Label: Debian")
        entry.write_bytes(min(archives.output.splitlines(), key=len))
        run("apt-get", *options, "update")
    return options


def crate(name_and_version: str) -> Path:
    """A published crate, as a workspace of its own. It may be a program, on which no other crate can depend."""
    folder = SOURCES / name_and_version
    if not folder.exists():
        run("cargo", "info", name_and_version, cwd=CACHE)
        home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        shutil.copytree(next(home.glob(f"registry/src/*/{name_and_version.replace('@', '-')}")), folder)
    return folder
