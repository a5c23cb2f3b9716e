"""Tracks what the user's code depends on, and when it does something whose reads cannot be seen."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import nightgate
from nightgate.calls.workers import frames
from nightgate.calls.workers.variables import watch_variables
from nightgate.dependencies.names import EVERY, IGNORED, INSTALLED, NATIVE, PACKAGE, PROGRAM, VARIABLE, is_file
from nightgate.fingerprints import fingerprint, is_tool_folder, repository_of

_LISTS_TO_IMPORT = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata", "importlib_", "pkg_resources")
_INSTALLED = tuple(f"/{name}/" for name in INSTALLED)
_STARTS_A_PROCESS = ("os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty")
# These ask a program about the machine.
_PROBES = ("platform", "ctypes.util", "uuid")
# Common packages whose native code opens no file of the project.
_OPENS_NOTHING = re.compile(
    r"numpy|scipy|sklearn|pandas|pydantic(_core)?|jiter|orjson|ujson|msgpack|msgspec|_?yaml|markupsafe|regex|rpds|tiktoken"
    r"|aiohttp|multidict|yarl|propcache|frozenlist|websockets|httptools|charset_normalizer|\w+__mypyc|_?brotli|zstandard"
    r"|cryptography|_cffi_backend|greenlet|wrapt|sqlalchemy|psutil|xxhash|uuid_utils|rapidfuzz|tomli|coverage"
)
_MOST_WRITTEN = 100

if sys.version_info >= (3, 10):
    STANDARD_MODULES = sys.stdlib_module_names  # novermin
else:
    _LIBRARY = Path(os.__file__).parent
    STANDARD_MODULES = {each.name.partition(".")[0] for each in (*_LIBRARY.iterdir(), *_LIBRARY.glob("lib-dynload/*"))}


class Watch:
    def __init__(self, root: str, known: list[str], send: Callable[[bytes, str], None]) -> None:
        """`known` names what earlier workers reported, so that a large model is hashed only once."""
        self._root, self._send = Path(root), send
        self._trees: tuple[str, ...] = (f"{repository_of(self._root)}/".replace("//", "/"),)
        """Where data files count: the repository, and each of the user's packages."""
        tools = (sys.prefix, sys.base_prefix, str(Path(os.__file__).parent), *nightgate.__path__)
        self._tools = tuple(f"{folder}/" for folder in tools if not self._root.is_relative_to(folder))
        self._seen = {_absolute(self._root / name) + "/" * name.endswith("/") for name in filter(is_file, known)}
        self._noted = set(known)
        self._written: list[str] = []
        self._search_path: set[str] = set()

    def install(self) -> None:
        self._search_path = {f"{_absolute(folder)}/" for folder in sys.path}
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.rename": lambda source, target, *_: self._wrote(target),
            "import": self._imported,
            "ctypes.dlopen": self._loaded_library,
            "sqlite3.connect": self._connected,
            "subprocess.Popen": lambda program, arguments, *_: self._started(program, *arguments),
            **dict.fromkeys(_STARTS_A_PROCESS, lambda *_: self._started()),
            "os.putenv": lambda *pair: self._send(frames.VARIABLE, "=".join(map(os.fsdecode, pair))),
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)

        self._compile_from_source()
        # Asking whether a file is there raises no audit event.
        for owner, name in ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file")):
            setattr(owner, name, self._noting_absence(getattr(owner, name)))
        watch_variables(self._note, self._seen.__contains__)
        sys.meta_path.append(self)
        sys.addaudithook(hook)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """The last import finder, so it sees only missing modules. Records them, since adding one is a change."""
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            caller = caller.f_back
        if caller.f_code.co_filename in self._seen:
            for folder in path or [str(self._root)]:
                self.read(Path(folder, f"{name.rpartition('.')[2]}.py"))
            if not path:
                self._note(PACKAGE + name)

    def read(self, path: Any, *, suffix: str = "", anywhere: bool = False) -> None:
        full = _absolute(path)
        if not full or full + suffix in self._seen:
            return
        if name := self._name(full, anywhere, is_folder=bool(suffix)):
            # Mark it as seen first, because taking the fingerprint opens the file and calls this method again.
            self._seen |= {full + suffix, _absolute(self._root / name) + suffix}
            self._note_file(name + suffix)

    def _note_file(self, name: str) -> None:
        self._send(frames.SOURCE, f"{fingerprint(self._root, name)}\n{name}")

    def _note(self, name: str) -> None:
        """Report a dependency whose fingerprint the parent takes."""
        if name not in self._noted:
            self._noted.add(name)
            self._send(frames.SOURCE, f"\n{name}")

    def _name(self, full: str, anywhere: bool, is_folder: bool = False) -> str | None:
        """The path relative to the project, or None if it is not one of the user's files."""
        if full.startswith(self._tools) or full.endswith(".pyc") or _is_installed(full):
            return None
        if not f"{full}/".startswith(self._trees):
            full = os.path.realpath(full)
            if not anywhere and not f"{full}/".startswith(self._trees):
                return None
        parts = os.path.relpath(full, self._root).split("/")
        folders = parts if is_folder else parts[:-1]
        if all(part in (".", "..") or not is_tool_folder(part) for part in folders):
            return "/".join(parts)
        return None

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._seen.add(_absolute(path))  # The code wrote this file itself, so it is not a dependency.
        if flags & (os.O_TRUNC | os.O_EXCL | os.O_WRONLY):
            self._wrote(path)
        else:
            self.read(path)

    def _wrote(self, path: Any) -> None:
        full = _absolute(path)
        name = full and len(self._written) < _MOST_WRITTEN and self._name(full, anywhere=False)
        if name and name not in self._written:
            self._written.append(name)
            if self._noted & {PROGRAM + EVERY, NATIVE + EVERY}:
                self._note(IGNORED + name)

    def _lost_sight(self, kind: str) -> None:
        """From here on, any file may be read unseen."""
        self._note(kind + EVERY)
        for name in self._written:
            self._note(IGNORED + name)

    def _imported(self, module: str, native_file: str | None, *_: object) -> None:
        if module.startswith("multiprocessing.popen_"):  # It can start a process with no audit event.
            self._started()
        elif module in ("_dbm", "_gdbm"):
            self._lost_sight(NATIVE)
        elif native_file:
            full = _absolute(native_file)
            self.read(full, anywhere=True)
            self._note_package(module, full)
            is_standard = module.partition(".")[0] in STANDARD_MODULES
            if not is_standard and not _OPENS_NOTHING.fullmatch(module.partition(".")[0]):
                self._lost_sight(NATIVE)

    def _note_package(self, module: str, full: str) -> None:
        if not _is_installed(full) or full.startswith(tuple(nightgate.__path__)):
            return
        folder = max((each for each in self._search_path if full.startswith(each)), key=len, default="")
        if _is_installed(folder):
            self._note(PACKAGE + re.split("[./]", full.removeprefix(folder))[0])
        else:  # The code added this folder to the path itself, so the next run would not look there.
            self._note_file(os.path.relpath(full, self._root))

    def _loaded_library(self, name: Any) -> None:
        if _absolute(name) and os.access(_absolute(name), os.R_OK) and not _is_installed(_absolute(name)):
            self.read(name, anywhere=True)
            self._lost_sight(NATIVE)

    def _connected(self, database: Any) -> None:
        is_uri = isinstance(database, str) and database.startswith("file:")
        self._used(database.removeprefix("file:").partition("?")[0] or None if is_uri else database)

    def _started(self, *arguments: Any) -> None:
        """Another process can read any file, and inherits every variable."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__name__") not in _PROBES:
            frame = frame.f_back
        if not frame:
            self._used(*arguments)
            self._note(VARIABLE + EVERY)
            self._lost_sight(PROGRAM)

    def _listed(self, path: Any) -> None:
        caller = sys._getframe(1).f_back
        if not (caller and caller.f_globals.get("__name__", "").startswith(_LISTS_TO_IMPORT)):
            self.read(path or ".", suffix="/")

    def _used(self, *paths: Any) -> None:
        for path in paths:
            if os.access(_absolute(path), os.R_OK):
                self.read(path)

    def _noting_absence(self, ask: Callable[..., bool]) -> Callable[..., bool]:
        @wraps(ask)
        def noting(path: Any, **options: Any) -> bool:
            found = ask(path, **options)
            if not found:
                self.read(path)
            return found

        return noting

    def _compile_from_source(self) -> None:
        """Skip cached bytecode for the user's files. It is checked by size and whole seconds, so can be stale."""
        from_bytecode = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            full = _absolute(loader.path)
            if not self._name(full, anywhere=True):
                self._note_package(name, full)
                return from_bytecode(loader, name)
            if full.endswith("/__init__.py"):
                self._trees += (full.removesuffix("__init__.py"),)
            self.read(full, anywhere=True)
            return compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _is_installed(full: str) -> bool:
    return any(part in full for part in _INSTALLED)


def _absolute(path: Any) -> str:
    """Empty for a file descriptor, or anything else that names no file."""
    try:
        full = os.path.abspath(os.fsdecode(path))  # noqa: PTH100
    except (TypeError, OSError):
        return ""
    return "" if "\0" in full else full
