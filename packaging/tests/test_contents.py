"""What the packages hold, and what they say of themselves."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from loopback import PACKAGES

BUNDLED = [
    "aws-lc/LICENSE",
    "sqlite3/sqlite3.h",
    "quickjs/LICENSE",
    "oniguruma/COPYING",
    "syntaxes/02_Extra/",
]


@pytest.mark.parametrize("pattern", ["*.tar.gz", "pypi/*.whl", "npm/platforms/*.tgz"])
def test_the_notices_go_with_the_binary(pattern: str, tmp_path: Path) -> None:
    [package] = PACKAGES.glob(pattern)
    shutil.unpack_archive(package, tmp_path, "zip" if package.suffix == ".whl" else "gztar")
    [notices] = tmp_path.rglob("THIRD-PARTY-NOTICES.txt")
    text = notices.read_text()
    assert [source for source in BUNDLED if source not in text] == []
    assert notices.with_name("THIRD-PARTY-NOTICES-RUST.html").exists()
    assert notices.with_name("LICENSE").exists()


def test_the_wheel_asks_for_the_glibc_that_its_binary_needs(tmp_path: Path) -> None:
    [wheel] = PACKAGES.glob("pypi/*.whl")
    shutil.unpack_archive(wheel, tmp_path, "zip")
    [program] = tmp_path.glob("*.data/scripts/hobnob")
    versions = subprocess.check_output(["readelf", "--version-info", program], text=True)
    # Packed relocations came with 2.36.
    needed = re.findall(r"Name: GLIBC_2\.(\d+)", versions.replace("ABI_DT_RELR", "2.36"))
    [promised] = re.findall(r"manylinux_2_(\d+)", wheel.name)
    assert int(promised) >= max(map(int, needed))
