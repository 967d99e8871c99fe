"""Writes a set of files into a folder: all of them or none, and never over a user's file."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zicheck.errors import InputError
from zicheck.outputs.ownership import FileId, file_ids, result_files

_ANOTHER_FOLDER = "give another folder with --out."


@dataclass(frozen=True)
class Destination:
    """`earlier_files` finds what an earlier run wrote in a folder, which `force` replaces."""

    folder: Path
    force: bool = False
    inputs: frozenset[FileId] = frozenset()
    earlier_files: Callable[[Path], list[Path]] = result_files

    def check(self, names: Collection[str]) -> list[Path]:
        """Raises if files of these names must not be written. Returns the files that would go."""
        folder = self.folder
        try:
            existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
                problem = "is not writable" if existing.is_dir() else "is not a folder"
                raise InputError(str(existing), problem, _ANOTHER_FOLDER.capitalize())
            earlier = self.earlier_files(folder)
        except OSError as error:
            raise self._unwritable(error) from error
        affected = [*(folder / name for name in names if os.path.lexists(folder / name)), *earlier]
        for path in affected:
            if file_ids([path]) & self.inputs:
                problem = "is an input of this run, and the results would replace it"
                raise InputError(str(path), problem, f"Move it, or {_ANOTHER_FOLDER}")
        for path in set(affected).difference(earlier):
            problem = "is in the way, and zicheck did not write it, or it was changed since"
            raise InputError(str(path), problem, f"Move it, or {_ANOTHER_FOLDER}")
        if earlier and not self.force:
            advice = f"Add --force to replace them, or {_ANOTHER_FOLDER}"
            raise InputError(str(folder), "already holds results", advice)
        return earlier

    def write(self, contents: Mapping[str, Iterable[str | bytes]]) -> None:
        """Each file's chunks go to a temporary name; then all are renamed, in order."""
        self.check(contents)
        folder, staging = self.folder, None
        remove_if_empty = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            staging = Path(tempfile.mkdtemp(prefix=".zicheck-", dir=folder))
            for name, chunks in contents.items():
                with (staging / f"{name}.part").open("wb") as file:
                    file.writelines(map(_encoded, chunks))
            earlier = self.check(contents)  # again: another run may have finished meanwhile
            moves = [(path, staging / f"{number}.old") for number, path in enumerate(earlier)]
            _rename_all(moves + [(staging / f"{name}.part", folder / name) for name in contents])
            remove_if_empty = list({path.parent for path in earlier} - {folder})
        except OSError as error:
            raise self._unwritable(error) from error
        finally:
            if staging:
                shutil.rmtree(staging, ignore_errors=True)
            for path in remove_if_empty:
                with suppress(OSError):
                    path.rmdir()

    def _unwritable(self, error: OSError) -> InputError:
        problem = f"the results cannot be written ({error.strerror or error})"
        return InputError(str(self.folder), problem, f"Make room, or {_ANOTHER_FOLDER}")


def _encoded(chunk: str | bytes) -> bytes:
    return chunk.encode(errors="backslashreplace") if isinstance(chunk, str) else chunk


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """A failure or an interrupt undoes the renames made so far."""
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise
