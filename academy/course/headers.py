"""The headers that a file includes, found without a compiler."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)


def included_names(code: bytes) -> list[str]:
    return list(map(os.fsdecode, _INCLUDE.findall(code)))


def included_files(source: Path, include_dirs: Sequence[Path] = ()) -> list[Path]:
    """The source and what it includes from beside itself or from `include_dirs`, at any depth.

    It also answers for a file that does not compile.
    """
    files = [source.resolve()]
    for file in files:
        if not os.access(file, os.R_OK) or not file.is_file():
            continue
        for name in included_names(file.read_bytes()):
            places = (folder / name for folder in (file.parent, *include_dirs))
            header = next((place.resolve() for place in places if os.path.isfile(place)), None)  # noqa: PTH113
            if header and header not in files:
                files.append(header)
    return files
