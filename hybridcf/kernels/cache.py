"""Where compiled kernels are kept: numba's cache, made to work on a read-only disk and under any user id.

numba uses one folder, and refuses to import a kernel if it can write to none. Here a kernel is loaded from the first
of three folders that has it, and saved to the first that takes it: NUMBA_CACHE_DIR, the `__pycache__` beside its
source, and the user's cache. Loading runs code, so a folder that other users can write is passed over.
"""

import contextlib
import fcntl
import os
import stat
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite.binding import parse_assembly  # type: ignore[import-untyped]
from numba.core import caching, config
from numba.core.environment import Environment
from numba.core.runtime.nrt import rtsys

from hybridcf.kernels.callees import ForLinking

_PACKAGE = Path(__file__).resolve().parents[1]


def _is_private(folder: Path) -> bool:
    """Whether only this user, root and those who can change the package itself can put files into `folder`."""
    package = _PACKAGE.stat()
    package_groups = [package.st_gid] if package.st_mode & stat.S_IWGRP else []
    for place in (folder, *(parent for parent in folder.parents if parent not in _PACKAGE.parents)):
        found = place.stat()
        # A group with its owner's number is, by convention, that user's alone.
        is_group_trusted = found.st_gid in (found.st_uid, *package_groups)
        is_open = found.st_mode & (stat.S_IWOTH if is_group_trusted else stat.S_IWOTH | stat.S_IWGRP)
        # In a sticky folder such as /tmp, nobody can replace what another has made.
        protects_children = place != folder and found.st_mode & stat.S_ISVTX
        if found.st_uid not in (0, os.geteuid(), package.st_uid) or (is_open and not protects_children):
            return False
    return True


class _KernelFiles:
    """One kernel's files in several folders, with the interface of numba's `IndexDataCacheFile`."""

    def __init__(self, folders: list[Path], name: str, source_stamp: object) -> None:
        self._files = {folder: caching.IndexDataCacheFile(folder, name, source_stamp) for folder in folders}

    def load(self, key: object) -> Any:
        for folder, files in self._files.items():
            with contextlib.suppress(OSError):
                if _is_private(folder) and (compiled := files.load(key)) is not None:
                    return compiled
        return None

    def save(self, key: object, compiled: object) -> None:
        for folder, files in self._files.items():
            with contextlib.suppress(OSError):
                folder.mkdir(0o755, parents=True, exist_ok=True)
                if _is_private(folder):
                    # Two processes would otherwise give one file name to different types of the same kernel.
                    with (folder / "kernels.lock").open("a") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX)
                        files.save(key, compiled)
                    return
        warnings.warn(
            "The compiled kernels cannot be kept, so every start compiles them again. Run `hybridcf compile` as the "
            "user who installed the package, or set NUMBA_CACHE_DIR to a folder that only this user can write.",
            stacklevel=1,
        )


class _BesideTheSource(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """The folder need not be writable."""


def _without_module(environment: Any) -> Any:
    """Loading an environment imports its module, and numba's own bring SciPy. Machine code reads no globals."""
    bare: Any = Environment({"__name__": "builtins"})
    bare.env_name, bare.consts[:] = environment.env_name, environment.consts
    return bare


class _Serialiser(caching.CompileResultCacheImpl):
    _locator_classes = [_BesideTheSource]  # noqa: RUF012

    def reduce(self, compiled: Any) -> Any:
        """numba keeps a kernel's bitcode, which takes time and much room to load. Only a callee's is ever linked."""
        whole = super().reduce(compiled)  # type: ignore[no-untyped-call]
        if isinstance(compiled.library, ForLinking):
            return whole
        (name, kind, (machine_code, _)), descriptor, *rest, environments = whole
        # All that a load looks for in the bitcode is the name of the entry from Python.
        entry = parse_assembly(f'define void @"{descriptor.llvm_cpython_wrapper_name}"() {{ ret void }}').as_bitcode()
        return (name, kind, (machine_code, entry)), descriptor, *rest, tuple(map(_without_module, environments))


class KernelCache(caching.FunctionCache):
    _impl_class: Any = _Serialiser

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        source = function.__code__.co_filename
        folders = [self.cache_path]
        if vars(config)["CACHE_DIR"]:
            folders.insert(0, caching.UserProvidedCacheLocator(function, source).get_cache_path())
        # For a user id with no home, the path still starts with "~".
        if os.path.isabs(users_own := caching.UserWideCacheLocator(function, source).get_cache_path()):
            folders.append(users_own)
        # numba's own key ignores NUMBA_BOUNDSCHECK, so checked and unchecked code would pass for each other.
        name = self._impl.filename_base + ("-checked" if vars(config)["BOUNDSCHECK"] else "")
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file: Any = _KernelFiles([Path(folder).resolve() for folder in folders], name, stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """numba would first set up its whole compiler. Machine code needs only its runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)  # type: ignore[no-untyped-call]
