"""The `dgt` command: imports a subcommand when it is called, and reports a failure as one line."""

import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import click

from dgt import __version__
from dgt.cli.output import describe_error, make_warning_printer, print_diagnostic
from dgt.cli.process import INTERRUPTED_EXIT_CODE, reserve_address_space, run_as_process
from dgt.runtime.errors import DgtError, DgtWarning, make_unknown_name_error

# Listed here so that `dgt --help` imports none of them.
COMMANDS = {
    "fit": "Train a model on a file.",
    "predict": "Label a file's rows with a model.",
    "export": "Write a model in LibSVM's format.",
    "gamma": "Print the closed-form gamma for a file.",
    "run": "Measure methods on data sets by cross-validation.",
    "table": "Print tables from stored results.",
    "plot": "Draw figures from stored results.",
    "verify": "Recompute stored results and compare them.",
    "datasets": "List, describe, fetch and register data sets.",
    "compile": "Compile the numerical code ahead of first use.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in COMMANDS:
            reserve_address_space()
            return import_module(f"dgt.cli.{name}").command
        if ctx.resilient_parsing or name.startswith("-"):
            return None
        raise make_unknown_name_error("command", name, COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DgtWarning)
            warnings.showwarning = make_warning_printer()
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click exits without a message when the pipe is closed
            except KeyboardInterrupt:
                _exit_with_message("interrupted", INTERRUPTED_EXIT_CODE)
            except (DgtError, OSError, MemoryError) as error:
                _exit_with_message(f"error: {describe_error(error)}", getattr(error, "exit_code", 1))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's entry point. Tests call `main` instead, which changes no global state."""
        return run_as_process(lambda: self.main(*args, **kwargs))


def _exit_with_message(message: str, exit_code: int) -> NoReturn:
    print_diagnostic(message)
    sys.exit(exit_code)


@click.group(cls=LazyGroup, name="dgt", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dgt")
def main() -> None:
    """Tune, train and compare kernel SVMs, with gamma in closed form."""
