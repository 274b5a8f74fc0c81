"""A file to read, with its options, and its decompressed and decoded content."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dgt.data.limits import MAX_LINE
from dgt.readers.compression import DECOMPRESSION_ERRORS, decompress_stream
from dgt.readers.options import ReadOptions
from dgt.runtime.errors import DgtError

BLOCK_CHARACTERS = 2**22
_HEAD_BLOCK_CHARACTERS, _MAX_HEAD_CHARACTERS, _HEAD_LINES = 2**16, 2**21, 60


@dataclass(frozen=True)
class InputFile:
    path: Path
    options: ReadOptions
    threads: int  # that may parse concurrently
    memory: int  # bytes

    @cached_property
    def signature(self) -> bytes:
        """The first bytes of the file, which identify a binary format."""
        with self.path.open("rb") as file:
            return file.read(16)

    @cached_property
    def head(self) -> str:
        """The first lines of the text."""
        head = ""
        for block in self.iterate_blocks(_HEAD_BLOCK_CHARACTERS):
            head += block
            if head.count("\n") >= _HEAD_LINES or len(head) > _MAX_HEAD_CHARACTERS:
                break
        return head

    def iterate_blocks(self, size: int | None = None) -> Iterator[str]:
        """Yield the text in blocks of about `size` characters, each of which ends with a newline."""
        path, encoding = self.path, self.options.encoding
        try:
            with path.open("rb") as raw, decompress_stream(raw, path.name) as stream:
                text = io.TextIOWrapper(stream, encoding=encoding)
                while block := text.read(size or BLOCK_CHARACTERS):
                    remainder = text.readline(MAX_LINE)
                    if len(remainder) == MAX_LINE:
                        raise DgtError(f"{path} has a line of more than {MAX_LINE:,} characters, the limit")
                    block += remainder
                    if "\0" in block:
                        raise DgtError(
                            f"{path} contains NUL bytes: it is binary, damaged, or needs --encoding utf-16"
                        )
                    yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise DgtError(
                f"{path} is not {encoding.removesuffix('-sig').upper()} text; save it as UTF-8, "
                "or specify its encoding, such as --encoding cp1252 or --encoding utf-16"
            ) from error
        except LookupError as error:
            raise DgtError(f"unknown encoding {encoding!r}") from error
        except (*DECOMPRESSION_ERRORS, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise DgtError(f"{path} is truncated or is not a {path.suffix} file ({error})") from error
