"""Whether a distribution's files are still as its RECORD lists them."""

import hashlib
import os
import re
from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tfpick.env.packages import Distribution

LIBRARY = r"so(\.\d+)*|dll|pyd|dylib"  # the ends of their names


def lost(one: Distribution) -> list[str]:
    """The files that are gone, and the libraries that are cut short, as by a full disk."""
    sizes, is_library = {row[0]: row[-1] for row in one.rows()}, re.compile(rf"\.({LIBRARY})$").search
    return [
        file
        for file, status in _statuses(one).items()
        if not status or (is_library(file) and sizes[file].isdecimal() and status.st_size < int(sizes[file]))
    ]


def is_untouched(one: Distribution, *, since: int) -> bool:
    return all(status and status.st_mtime_ns <= since for status in _statuses(one).values())


def edited(installed: Collection[Distribution], names: Collection[str]) -> dict[str, Distribution]:
    """The sources of `names` that differ from what was installed, unless another package has them too."""
    owners = Counter(file for one in installed for file in one.files())
    return {
        file: one
        for one in installed
        if one.name in names
        for file, digest, *_ in (row for row in one.rows() if row[1:])
        if file.endswith(".py") and owners[file] == 1 and _differs(one.folder.parent / file, digest)
    }


def _differs(path: Path, digest: str) -> bool:
    with suppress(OSError):
        found = urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")
        return digest.startswith("sha256=") and digest.rstrip("=") != f"sha256={found}"
    return False


def _statuses(one: Distribution) -> dict[str, os.stat_result | None]:
    """Of the files that running needs. Folders are listed, since Windows is slow to answer for one file."""
    site = one.folder.parent
    wanted = [file for file in one.files() if not file.endswith((".pyc", ".h", ".inc"))]
    listed: dict[str, os.DirEntry[str]] = {}
    for folder in {file.rpartition("/")[0] for file in wanted} - {""}:
        with suppress(OSError), os.scandir(f"{site}/{folder}") as entries:
            listed |= {f"{folder}/{entry.name}": entry for entry in entries}

    def status(file: str) -> os.stat_result | None:
        try:
            return listed[file].stat() if file in listed else os.stat(site / file)
        except OSError:
            return None

    return {file: status(file) for file in wanted}
