"""The directory of downloads and registrations."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RemoteFile:
    """One of a publisher's files."""

    name: str
    sha256: str  # of the uncompressed bytes
    urls: tuple[str, ...] = ()  # tried in order; each serves the file or an archive that contains it
    published_sha256: str | None = None  # if the publisher's file differs only in its line ends


def get_data_home() -> Path:
    from platformdirs import user_data_path

    return Path(os.environ.get("DGT_DATA_HOME") or user_data_path("dgt"))


def get_cache_path(dataset_name: str, file: RemoteFile) -> Path:
    """Return the path of the download. Only a verified file is written there, so one that exists is valid."""
    return get_data_home() / "downloads" / dataset_name / file.sha256[:16] / f"{file.name}.gz"
