"""Compressed files, which are identified by their suffix."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePath
from typing import IO, Any

from dgt.runtime.errors import DgtError

DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


def open_zip_member(raw: IO[bytes]) -> IO[bytes]:
    """Open the only file in the zip archive `raw`."""
    archive = zipfile.ZipFile(raw)
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")  # macOS adds ._ files
    ]
    if len(members) != 1:
        raise DgtError(f"{raw.name} contains {len(members)} files; extract the one to read")
    try:
        return archive.open(members[0])
    except RuntimeError as error:
        raise DgtError(
            f"{raw.name} is encrypted or uses an unsupported compression; extract it first"
        ) from error


STREAMS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
OPENERS = STREAMS | {".zip": open_zip_member}


def decompress_stream(raw: IO[bytes], file_name: str) -> IO[bytes]:
    opener = OPENERS.get(PurePath(file_name).suffix.lower())
    return opener(raw) if opener else raw
