"""What the wheel and the npm packages have in common."""

import os
import tomllib
from pathlib import Path

CRATE = tomllib.loads(Path("Cargo.toml").read_text(encoding="utf-8"))["package"]
LICENCE_FILES = ["LICENSE", "THIRD-PARTY-NOTICES.txt", "THIRD-PARTY-NOTICES-RUST.html"]


def repository() -> str | None:
    """The address of the repository whose workflow is running."""
    name = os.environ.get("GITHUB_REPOSITORY")
    return f"{os.environ['GITHUB_SERVER_URL']}/{name}" if name else None


def program_name(target: str) -> str:
    return "hobnob.exe" if "windows" in target else "hobnob"
