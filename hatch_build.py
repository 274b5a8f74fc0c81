"""The build hook that adds compiled code for the build machine's processor to the wheel."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompiledCodeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._directory = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        command = [sys.executable, "-B", "-m", "dgt", "compile", "--copy-to", self._directory.name]
        if exit_code := subprocess.call(command, cwd=self.root):
            self.app.display_warning(f"dgt compile exited with {exit_code}; dgt will compile on first use")
        for path in Path(self._directory.name).iterdir():
            build_data["force_include"][str(path)] = f"dgt/shipped/compiled/{path.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._directory.cleanup()
