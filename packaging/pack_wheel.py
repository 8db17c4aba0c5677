# /// script
# requires-python = ">=3.11"
# dependencies = ["wheel==0.48.0", "auditwheel==6.8.2; sys_platform == 'linux'"]
# ///
"""Packs an archive's files as a wheel. The binary is the wheel's script, so no Python runs when it starts."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from release import CRATE, LICENCE_FILES, program_name, repository


def run_module(*arguments: str | Path) -> str:
    return subprocess.check_output([sys.executable, "-m", *arguments], text=True)


def metadata(contents: Path) -> str:
    fields = [
        "Metadata-Version: 2.4",
        "Name: hobnob",
        f"Version: {CRATE['version']}",
        f"Summary: {CRATE['description']}",
        f"Keywords: {','.join(CRATE['keywords'])}",
        f"License-Expression: {CRATE['license']}",
        *(f"License-File: {name}" for name in LICENCE_FILES),
        "Description-Content-Type: text/markdown",
    ]
    if address := repository():
        fields.append(f"Project-URL: Repository, {address}")
    return "\n".join([*fields, "", (contents / "README.md").read_text(encoding="utf-8")])


def pack(program: Path, platform: str, destination: Path) -> Path:
    name = f"hobnob-{CRATE['version']}"
    tag = f"py3-none-{platform}"
    with tempfile.TemporaryDirectory() as folder:
        scripts = Path(folder, f"{name}.data/scripts")
        scripts.mkdir(parents=True)
        shutil.copy(program, scripts)
        info = Path(folder, f"{name}.dist-info")
        (info / "licenses").mkdir(parents=True)
        for file in LICENCE_FILES:
            shutil.copy(program.parent / file, info / "licenses")
        (info / "METADATA").write_bytes(metadata(program.parent).encode())
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: hobnob\nRoot-Is-Purelib: false\nTag: {tag}\n")
        run_module("wheel", "pack", folder, "--dest-dir", destination)
    return destination / f"{name}-{tag}.whl"


def linux_platform(program: Path, processor: str) -> str:
    """The oldest manylinux that has every library and symbol that the program needs."""
    with tempfile.TemporaryDirectory() as folder:
        wheel = pack(program, f"linux_{processor}", Path(folder))
        platform: str = json.loads(run_module("auditwheel", "show", "--json", wheel))["overall_tag"]
    if not platform.startswith("manylinux"):
        sys.exit(f"{program} needs a library or a symbol that no manylinux has.")
    return platform


def macos_platform(program: Path, processor: str) -> str:
    commands = subprocess.check_output(["otool", "-l", program], text=True)
    # From macOS 11 on, installers know only tags that end in 0.
    oldest = re.search(r"minos (\d+)\.0$", commands, re.MULTILINE)
    if not oldest:
        sys.exit(f"Build {program} with a MACOSX_DEPLOYMENT_TARGET such as 11.0.")
    return f"macosx_{oldest[1]}_0_{processor}"


def platform_of(program: Path, target: str) -> str:
    match target.split("-"):
        case [processor, _, "linux", "gnu"]:
            return linux_platform(program, processor)
        case [processor, "apple", "darwin"]:
            return macos_platform(program, processor.replace("aarch64", "arm64"))
        case ["x86_64", _, "windows", _]:
            return "win_amd64"
    sys.exit(f"There is no wheel for {target}.")


def main(target: str, contents: Path, destination: Path) -> None:
    program = contents / program_name(target)
    destination.mkdir(parents=True, exist_ok=True)
    print(pack(program, platform_of(program, target), destination).name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
