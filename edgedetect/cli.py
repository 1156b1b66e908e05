"""The command line: finds the commands, and turns a user's mistake into one message."""

import gc
import importlib
import logging
import os
import pkgutil
import sys

import click

from edgedetect import commands
from edgedetect_shared.errors import UserError, describe_os_error
from edgedetect_shared.text.words import printable

USER_ERROR_STATUS = 2


class Commands(click.Group):
    """Each public module of `edgedetect.commands` is the command of that name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return [module.name for module in modules if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edgedetect")
def edgedetect() -> None:
    """Network intrusion detection for Raspberry Pi fleets, trained together under encryption."""


def main() -> None:
    # The matrices are small: more threads only spin, and take cores from the capture.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A batch makes thousands of short-lived objects. At the usual 700, the collector would walk
    # through them, and soon through every table, several times in each batch.
    gc.set_threshold(50_000)
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainText())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    try:
        edgedetect(prog_name="edgedetect")
    except UserError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(describe_os_error(error))


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _plain(super().format(record))


def _plain(message: str) -> str:
    """Messages quote the names of files, which may hold a terminal's escape codes."""
    return "\n".join(map(printable, message.split("\n")))


def _refuse(message: str) -> None:
    click.echo(f"Error: {_plain(message)}", err=True)
    sys.exit(USER_ERROR_STATUS)
