"""The `gpushap` command. Each subcommand imports what it needs only when it runs."""

import importlib
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from gpushap.errors import DeviceError, GpushapError, InputError, ModelError

_COMMANDS = ("explain", "drift", "info", "report", "benchmark")
FAILURE, BAD_INPUT = 1, 2  # an interruption gives 128 plus the signal's number, as in a shell


class _Terminated(KeyboardInterrupt):
    """SIGTERM, as from `docker stop` or a batch scheduler, which ends a job as Ctrl-C does."""


def _terminate(number: int, frame: object) -> NoReturn:
    raise _Terminated


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"gpushap.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _as_a_program():
                return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            number = signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT
            _exit(ctx, "Interrupted.", stop, 128 + number)
        except (InputError, ModelError, DeviceError) as error:
            _exit(ctx, f"Error: {error}", error, BAD_INPUT)
        except (GpushapError, OSError, MemoryError) as error:
            _exit(ctx, f"Error: {str(error) or 'out of memory'}", error, FAILURE)


def _exit(ctx: click.Context, message: str, cause: BaseException, code: int) -> NoReturn:
    click.echo("\n".join([message, *getattr(cause, "__notes__", ())]), err=True)
    ctx.exit(code)


@contextmanager
def _as_a_program() -> Iterator[None]:
    log, handler = logging.getLogger("gpushap"), logging.StreamHandler()
    before, level = signal.signal(signal.SIGTERM, _terminate), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        signal.signal(signal.SIGTERM, before)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gpushap")
def main() -> None:
    """Fast, exact Shapley attributions, on a GPU or the CPU."""
