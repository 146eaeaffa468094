"""The `pseudoct` command."""

import importlib
import pkgutil
import signal
import threading
from typing import Any

import click

from PseudoCTLib.cli import commands
from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.version import VERSION


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(importlib.import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too clears away partial output
        try:
            return super().invoke(ctx)
        except PseudoCTError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("Memory ran out. Crop the images, or use a machine with more.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, prog_name="pseudoct")
def main() -> None:
    """Pseudo-CT from MRI for radiotherapy planning. Research software, not a medical device."""
