"""Prints the licence notices of all that is linked into the binary for a target."""

import io
import json
import re
import subprocess
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Crate = dict[str, Any]
# Where it comes from, and its text.
Notice = tuple[str, str]

NOTICE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
CODE_SUFFIXES = {".rs", ".yml"}
# Bundled C whose notice is only in a comment: the file, and the comment's first words.
COMMENTS = {
    "libsqlite3-sys": ("sqlite3/sqlite3.h", "** The author disclaims copyright"),
    "rquickjs-sys": ("quickjs/libunicode-table.h", "UNICODE LICENSE"),
}
RULE = "=" * 80


def output(*command: str) -> str:
    return subprocess.check_output(command, encoding="utf-8")


def linked_crates(target: str) -> list[Crate]:
    # `cargo metadata` alone also lists what only tests, macros and build scripts use.
    tree = output("cargo", "tree", "--locked", "--target", target, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    dependencies = [crate for crate in metadata["packages"] if crate["source"]]
    return [crate for crate in dependencies if (crate["name"], f"v{crate['version']}") in linked]


def is_notice(path: Path) -> bool:
    return bool(NOTICE_FILE.match(path.name)) and path.suffix not in CODE_SUFFIXES and path.is_file()


def standard_notice(crate: Crate) -> Notice:
    """For a crate that was published without its licence file."""
    if crate["license"] == "BSL-1.0":
        return "licence", "The Boost Software License 1.0 asks for no notice in a compiled program."
    if "MIT" not in re.split(" OR |/", crate["license"] or ""):
        sys.exit(f"{crate['name']} has no licence file, and there is no standard text here for {crate['license']}.")
    authors = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
    ours = Path("LICENSE").read_text(encoding="utf-8")
    terms = ours[ours.index("Permission is hereby granted") :]
    return "standard text", f"Copyright (c) {authors}\n\n{terms}"


def comment_notice(folder: Path, file: str, first_words: str) -> Notice:
    source = (folder / file).read_text(encoding="utf-8")
    start = source.index(first_words)
    return file, re.split(r"\*/|\*{3}", source[start:], maxsplit=1)[0]


def syntax_notices(folder: Path) -> Iterator[Notice]:
    """two-face keeps those of its syntaxes and its themes as two lists, in compressed bincode."""
    data = io.BytesIO(zlib.decompress((folder / "generated/acknowledgements_full.bin").read_bytes()))

    def number(size: int) -> int:
        return int.from_bytes(data.read(size), "little")

    for _list in ("syntaxes", "themes"):
        for _entry in range(number(8)):
            _kind = number(4)
            text = data.read(number(8)).decode()
            path = data.read(number(8)).decode()
            yield path, text
    if data.read():
        sys.exit("two-face has changed the format of its acknowledgements.")


def notices(crate: Crate) -> Iterator[Notice]:
    folder = Path(crate["manifest_path"]).parent
    # Those in subfolders belong to bundled code, such as aws-lc, QuickJS and Oniguruma.
    files = sorted(filter(is_notice, folder.rglob("*")))
    for file in files:
        yield file.relative_to(folder).as_posix(), file.read_text(encoding="utf-8", errors="replace")
    if not any(file.parent == folder for file in files):
        yield standard_notice(crate)
    if crate["name"] in COMMENTS:
        yield comment_notice(folder, *COMMENTS[crate["name"]])
    if crate["name"] == "two-face":
        yield from syntax_notices(folder)


def main(target: str) -> None:
    sources_by_text = defaultdict(list)
    for crate in linked_crates(target):
        for source, text in notices(crate):
            sources_by_text[text.strip()].append(f"{crate['name']} {crate['version']} ({crate['license']}): {source}")
    sections = [f"hobnob for {target} contains the following software, and Rust's standard library.\n"]
    for text, sources in sources_by_text.items():
        sections.append("\n".join([RULE, *sources, RULE, "", text, ""]))
    sys.stdout.buffer.write("\n".join(sections).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
