"""Every output is written whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from PseudoCTLib.core.errors import PseudoCTError

PathLike = str | os.PathLike[str]


@contextmanager
def outputs(*targets: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[list[Path]]:
    """Give a stand-in path for each target file or folder, and move them into place only on success.

    Enter it before long work: a target that cannot be written is refused at once. A folder that exists
    gains the new files and keeps its others.
    """
    paths = [Path(target).resolve() for target in targets]
    protected = {Path(path).resolve() for path in inputs}
    if len(set(paths)) < len(paths):
        raise PseudoCTError("Two outputs have the same path. Give each its own.")
    for path in paths:
        _refuse_input(path, protected)
    try:
        with ExitStack() as stack:
            stages = []
            for path in paths:
                # On the target's own file system, so that the last step is a rename.
                home = next(folder for folder in (path, *path.parents) if folder.is_dir())
                # Not tempfile's: on Windows, files made in its folders keep their owner-only access when moved.
                stages.append(stage := home / f".partial-{secrets.token_hex(4)}")
                stage.mkdir()
                stack.callback(shutil.rmtree, stage, ignore_errors=True)
            yield [stage / path.name for stage, path in zip(stages, paths, strict=True)]
            moves = [
                move
                for stage, path in zip(stages, paths, strict=True)
                for written in sorted(stage.iterdir())
                for move in _moves(written, path.parent / written.name, protected)
            ]
            for written, path in moves:
                path.parent.mkdir(parents=True, exist_ok=True)
                written.replace(path)
    except OSError as error:
        names = ", ".join(map(str, targets))
        raise PseudoCTError(f"Cannot write {names}: {error.strerror or error}.") from error


def _moves(written: Path, path: Path, protected: set[Path]) -> Iterator[tuple[Path, Path]]:
    if path.exists() and written.is_dir() != path.is_dir():
        raise PseudoCTError(f"Cannot write {path}: it is a {'folder' if path.is_dir() else 'file'} already.")
    if path.is_dir():
        for child in sorted(written.iterdir()):
            yield from _moves(child, path / child.name, protected)
    else:
        _refuse_input(path, protected)
        yield written, path


def _refuse_input(path: Path, protected: set[Path]) -> None:
    if path.exists() and any(other.exists() and path.samefile(other) for other in protected):
        raise PseudoCTError(f"{path} is an input of this job and would be overwritten. Choose another output.")
