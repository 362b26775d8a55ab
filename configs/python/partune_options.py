"""Reports the options of a script's own parsers, as lines of JSON in $PARTUNE_PROBE."""

from __future__ import annotations

import functools
import os

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any

unreported: list[Any] = []


def watch(argparse: Any) -> None:
    parser_class = argparse.ArgumentParser
    make, parse = parser_class.__init__, parser_class.parse_known_args
    is_first = os.environ.get("RANK", os.environ.get("PADDLE_TRAINER_ID", "0")) == "0"

    @functools.wraps(make)
    def make_and_keep(parser: Any, *args: Any, **options: Any) -> None:
        make(parser, *args, **options)
        unreported.append(parser)

    @functools.wraps(parse)
    def parse_and_report(parser: Any, *args: Any, **options: Any) -> Any:
        parsed = parse(parser, *args, **options)
        # Words that are left over may end the job before the first worker has come this far.
        if is_first or parsed[1]:
            report(parser, parsed[0])
        return parsed

    parser_class.parse_known_args = parse_and_report
    if is_first:
        parser_class.__init__ = make_and_keep


def report_parsers_of_files() -> None:
    """Hugging Face's parser reads a file of options without parsing any words."""
    for parser in unreported[:]:
        if hasattr(parser, "dataclass_types"):
            report(parser, None)


def plain(value: Any) -> Any:
    """No text that might be a secret."""
    value = getattr(value, "value", value)  # of an Enum
    if isinstance(value, str):
        return value if len(value) < 24 and value.isidentifier() and value.islower() else "?"
    return value if value is None or isinstance(value, (bool, int)) else "?"


def report(parser: Any, namespace: Any) -> None:
    try:
        import json
        unreported[:] = [each for each in unreported if each is not parser]
        lines = []
        for action in parser._actions:
            flags, choices = action.option_strings, action.choices
            option = {"flags": flags, "name": action.dest,
                      "value": plain(getattr(namespace, action.dest, action.default)),
                      "choices": [str(plain(each)) for each in choices][:50]
                      if isinstance(choices, (list, tuple, set)) else []}
            if type(action).__name__ == "BooleanOptionalAction":
                lines += [{**option, "flags": [each], "switches_to": not each.startswith("--no-")}
                          for each in flags]
            elif flags:
                switch = {"switches_to": plain(action.const)} if action.nargs == 0 else {}
                lines.append({**option, **switch})
        with open(os.environ["PARTUNE_PROBE"], "a") as file:
            file.write("".join(json.dumps({"option": each}) + "\n" for each in lines))
    except Exception:
        pass  # only the settings that the command shows are then searched
