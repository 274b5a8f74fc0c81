"""A Click command whose repeatable options also accept several values after one flag."""

from collections.abc import Collection

import click


class MultiValueCommand(click.Command):
    """Parses `--dataset a b` as `--dataset a --dataset b`, so that a shell's expansion of `*.csv` works."""

    # Tokens that are positional arguments even after an option's first value, unless it takes integers.
    positional_names: Collection[str] = ()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            flag: option
            for option in self.params
            if isinstance(option, click.Option) and option.multiple
            for flag in option.opts
        }
        expanded: list[str] = []
        open_flag, awaits_value = None, False
        for token in args:
            if awaits_value:
                awaits_value = False
            elif token.startswith("-"):
                flag, separator, _ = token.partition("=")
                open_flag = flag if flag in options else None
                awaits_value = bool(open_flag) and not separator
            elif open_flag and self._continues_option(token, options[open_flag]):
                expanded.append(open_flag)
            else:
                open_flag = None
            expanded.append(token)
        return super().parse_args(ctx, expanded)

    def _continues_option(self, token: str, option: click.Option) -> bool:
        takes_integers = isinstance(option.type, click.types.IntParamType)
        return token.lower() not in self.positional_names or (takes_integers and token.isdigit())
