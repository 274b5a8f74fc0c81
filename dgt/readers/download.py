"""Downloading a catalogue file into the cache, from the mirror or else from its publisher."""

import bz2
import gzip
import hashlib
import http.client
import io
import os
import re
import tarfile
import tempfile
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import urlsplit

from dgt.readers.cache import RemoteFile, get_cache_path
from dgt.readers.compression import DECOMPRESSION_ERRORS
from dgt.runtime.errors import DgtError
from dgt.runtime.files import write_atomically

RETRY_DELAYS = (1, 2, 4)  # seconds before each further attempt
_TIMEOUT_SECONDS = 30
_BLOCK_BYTES = 2**20
_MAX_BYTES = 2**30  # far above any catalogue file; ends an endless response or a decompression bomb
_ABSENT_STATUSES = (403, 404, 410)  # some object stores answer 403 for a missing name


class _SourceError(Exception):
    """One address failed; another may succeed."""


class _AbsentError(_SourceError):
    """The address has no file."""


class _TransientError(_SourceError):
    """The same address may succeed later."""


def fetch_file(dataset_name: str, file: RemoteFile) -> Path:
    """Return the cache path of `file`, after downloading and verifying it if it is absent."""
    path = get_cache_path(dataset_name, file)
    if path.exists():
        return path
    mirror, relative_path = os.environ.get("DGT_DATA_MIRROR", "").rstrip("/"), f"{dataset_name}/{file.name}"
    mirror_addresses = [f"{mirror}/{relative_path}{suffix}" for suffix in (".gz", "", ".bz2") if mirror]
    failures = []
    for addresses in filter(None, [mirror_addresses, *([url] for url in file.urls)]):
        for address in addresses:
            try:
                _store_file(address, path, file)
                return path
            except _SourceError as error:
                is_absent = isinstance(error, _AbsentError) and addresses is mirror_addresses
                failure = f"{mirror} has no {relative_path}" if is_absent else f"{address}: {error}"
                if not is_absent:
                    break
        failures.append(re.sub(r"//[^/]*@", "//", failure))  # without any password
    if not mirror:
        failures.append(f"set DGT_DATA_MIRROR to a directory or URL that contains {relative_path}")
    raise DgtError(f"cannot fetch {dataset_name}: {'; '.join(failures)}")


def _store_file(address: str, path: Path, file: RemoteFile) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    digest, size = hashlib.sha256(), 0
    with write_atomically(path) as temporary_path, gzip.open(temporary_path, "wb", compresslevel=1) as output:
        for block in _iterate_content(address, file.name):
            size += len(block)
            _check_size(size)
            digest.update(block)
            output.write(block)
        if digest.hexdigest() not in (file.sha256, file.published_sha256):
            raise _SourceError(f"wrong checksum ({digest.hexdigest()[:12]}, expected {file.sha256[:12]})")


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise _SourceError(f"the file exceeds {_MAX_BYTES:,} bytes")


def _iterate_content(address: str, file_name: str) -> Iterator[bytes]:
    """Yield the uncompressed bytes of `file_name` at `address`, retrying transient errors with backoff."""
    with tempfile.TemporaryFile() as response_file:  # a zip archive is read from its end
        for delay in (*RETRY_DELAYS, None):
            try:
                _download_response(address, response_file, file_name)
                break
            except _TransientError:
                if delay is None:
                    raise
                time.sleep(delay)
        try:
            stream = _open_content(response_file, file_name)
            if stream is None:
                raise _SourceError(f"the archive has no {file_name}")
            yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")
        except (OSError, tarfile.TarError, *DECOMPRESSION_ERRORS) as error:
            raise _SourceError(error) from error


def _open_content(stream: Any, file_name: str, depth: int = 0) -> Any:
    """Return `stream` decompressed, or its member `file_name` if it is an archive; None if there is none.

    The format is identified by content, because some servers decompress a .gz. UCI nests some archives.
    """
    stream.seek(0)
    signature = stream.read(512)
    stream.seek(0)
    if depth < 4 and signature.startswith((b"\x1f\x8b", b"BZh")):
        return _open_content(
            (bz2 if signature[:1] == b"B" else gzip).open(stream, "rb"), file_name, depth + 1
        )
    if signature[257:262] == b"ustar":
        tar_archive = tarfile.TarFile(fileobj=stream)
        members = (member for member in tar_archive if PurePath(member.name).name == file_name)
        return next(map(tar_archive.extractfile, members), None)
    if depth >= 4 or not signature.startswith(b"PK\x03\x04"):
        return stream
    archive = zipfile.ZipFile(stream)
    for name in sorted(archive.namelist(), key=lambda name: PurePath(name).name != file_name):
        if PurePath(name).name == file_name:
            return archive.open(name)
        if name.endswith((".zip", ".tar.gz")):
            _check_size(archive.getinfo(name).file_size)
            if content := _open_content(io.BytesIO(archive.read(name)), file_name, depth + 1):
                return content
    return None


def _download_response(address: str, output: IO[bytes], description: str) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    output.seek(0)
    output.truncate()
    try:
        with (
            _open_address(address) as response,
            Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
        ):
            size = int(getattr(response, "headers", {}).get("Content-Length", 0))
            task = progress.add_task(description, total=size or None)
            while block := response.read(_BLOCK_BYTES // 16):
                output.write(block)
                progress.advance(task, len(block))
                _check_size(output.tell())
    except (OSError, http.client.HTTPException, ValueError) as error:
        status, cause = getattr(error, "code", 0), getattr(error, "reason", error)
        if status in _ABSENT_STATUSES or isinstance(cause, FileNotFoundError | NotADirectoryError):
            raise _AbsentError(cause) from error
        is_transient = (
            status >= 500
            or status == 429
            or isinstance(cause, ConnectionResetError | http.client.IncompleteRead)
        )
        raise (_TransientError if is_transient else _SourceError)(
            f"HTTP {status} {cause}" if status else cause
        ) from error
    if output.tell() < size:
        raise _TransientError(f"the download is truncated at {output.tell():,} of {size:,} bytes")


def _open_address(address: str) -> Any:
    if "@" in urlsplit(address).netloc:
        raise _SourceError("an address with a user name or password is not supported")
    if "://" not in address:
        return Path(address).expanduser().open("rb")
    return urllib.request.urlopen(address, timeout=_TIMEOUT_SECONDS)
