"""Packs an archive's files as the npm package for their target, and packs the launcher."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from release import CRATE, LICENCE_FILES, program_name, repository

LAUNCHER = Path(__file__).parent / "launcher"
PLATFORMS = {
    "aarch64-apple-darwin": {"name": "hobnob-darwin-arm64", "os": ["darwin"], "cpu": ["arm64"]},
    "x86_64-apple-darwin": {"name": "hobnob-darwin-x64", "os": ["darwin"], "cpu": ["x64"]},
    "aarch64-unknown-linux-gnu": {"name": "hobnob-linux-arm64", "os": ["linux"], "cpu": ["arm64"], "libc": ["glibc"]},
    "x86_64-unknown-linux-gnu": {"name": "hobnob-linux-x64", "os": ["linux"], "cpu": ["x64"], "libc": ["glibc"]},
    "x86_64-pc-windows-msvc": {"name": "hobnob-windows-x64", "os": ["win32"], "cpu": ["x64"]},
}


def pack(manifest: dict[str, Any], files: list[Path], destination: Path) -> None:
    manifest = manifest | {field: CRATE[field] for field in ("version", "description", "license")}
    # npm refuses a trusted publisher's package unless it names that publisher's repository.
    if address := repository():
        manifest["repository"] = {"type": "git", "url": f"git+{address}.git"}
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            shutil.copy(file, folder)
        Path(folder, "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
        # On Windows it is npm.cmd, which only `which` finds.
        npm = shutil.which("npm") or "npm"
        subprocess.run([npm, "pack", "--loglevel=warn", folder], cwd=destination, check=True)


def main(target: str, contents: Path, destination: Path) -> None:
    files = [contents / name for name in (program_name(target), *LICENCE_FILES)]
    # Yarn would otherwise leave the binary in a zip file, where it cannot run.
    pack(PLATFORMS[target] | {"preferUnplugged": True}, files, destination / "platforms")

    launcher = json.loads((LAUNCHER / "package.json").read_text())
    launcher["keywords"] = CRATE["keywords"]
    launcher["optionalDependencies"] = {platform["name"]: CRATE["version"] for platform in PLATFORMS.values()}
    pack(launcher, [*LAUNCHER.glob("*.js"), contents / "README.md", contents / "LICENSE"], destination)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
