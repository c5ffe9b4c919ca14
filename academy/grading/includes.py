"""What a file includes: which headers it may, and which of them are the user's own."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from academy.course import content_dir, include_dir
from academy.course.content import own_course_dir

_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)

#: Libraries that do the exercises' work, each with a pattern for the paths of its headers.
_LIBRARIES = {
    "thrust": r"/(include|cccl|thrust)/thrust/",
    "cub": r"/(include|cccl|cub)/cub/",
    "cutlass": r"/include/(cutlass|cute)/",
    **{
        name: rf"/include/(.+/)?{name}[^/]*\.h(pp)?$"
        for name in ("cublas", "cudnn", "cusparse", "cusolver", "cufft", "cutensor")
    },
}
#: Each of these includes the other.
_INSEPARABLE = {"thrust", "cub"}


def forbidden_headers(source: Path, dependencies: Iterable[Path], uses: Sequence[str]) -> list[str]:
    """The libraries and shipped files among nvcc's `dependencies` that the exercise rules out.

    `uses` holds names of libraries, and headers or folders under solutions/include.
    """
    libraries = {use.lower() for use in uses}
    if libraries & _INSEPARABLE:
        libraries |= _INSEPARABLE
    roots, shipped = [root for root in (content_dir(), own_course_dir()) if root], include_dir()
    allowed = [source, shipped / "cuda_academy", *(shipped / use for use in uses)]
    found = []
    for path in dependencies:
        if any(map(path.is_relative_to, allowed)):
            continue
        found += [str(path.relative_to(r)) for r in roots if path.is_relative_to(r / "solutions")]
        found += [
            name
            for name, pattern in _LIBRARIES.items()
            if name not in libraries and re.search(pattern, str(path))
        ]
    return list(dict.fromkeys(found))


def included_names(code: bytes) -> list[str]:
    return list(map(os.fsdecode, _INCLUDE.findall(code)))


def included_files(source: Path, include_dirs: Sequence[Path] = ()) -> list[Path]:
    """The source and what it includes from beside itself or from `include_dirs`, at any depth.

    This needs no compiler, so it also answers for a file that does not compile.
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
