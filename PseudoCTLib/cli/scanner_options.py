"""The options that name an exported series' scanner, for every command that writes one."""

import functools
from collections.abc import Callable
from typing import Any

import click

_OPTIONS = (
    click.option("--manufacturer", "scanner_manufacturer", metavar="TEXT", help="Manufacturer in the DICOM series."),
    click.option("--scanner-model", "scanner_model", metavar="TEXT", help="Scanner model in the DICOM series."),
    click.option("--station", "scanner_station", metavar="TEXT", help="Station name in the DICOM series."),
    click.option("--kvp", "scanner_kvp", type=float, help="kVp in the DICOM series."),
)


def scanner_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as one argument, `scanner`."""

    @functools.wraps(command)
    def with_scanner(**arguments: Any) -> None:
        from PseudoCTLib.io.dicom.scanner import Scanner

        given = {field: arguments.pop(f"scanner_{field}") for field in ("manufacturer", "model", "station", "kvp")}
        command(**arguments, scanner=Scanner(**{field: value for field, value in given.items() if value is not None}))

    decorated: Callable[..., None] = with_scanner
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
