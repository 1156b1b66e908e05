"""Loads a researcher's own methods from local files, and knows each by a label.

A roster or a model file holds only the label, such as `own:TopK(share=0.01)@5f2b9c1e`. `loaded`
looks a label up, and never reads a file or imports a module. Only `load` runs code, and it is given
nothing but references from the command line, a Python call or this machine's own config.
"""

import ast
import copy
import hashlib
import importlib
import inspect
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from edgedetect_shared.errors import UserError
from edgedetect_shared.system.method import FAILED, BaseMethod, MethodError, describe_failure

PREFIX = "own:"
MAX_LABEL_LENGTH = 200
_REFERENCE = re.compile(r"(?P<source>.+?):(?P<call>[A-Za-z_]\w*(\(.*\))?)")
_NEEDS_GUARD = (
    "EdgeDetect imports {} to find your method, which would run the whole script again. "
    'Put the lines that start the work under `if __name__ == "__main__":`.'
)
_Kind = TypeVar("_Kind", bound=BaseMethod)


@dataclass(frozen=True)
class _Entry:
    """An `obstacle` says why another process cannot build the method."""

    method: BaseMethod
    reference: str
    obstacle: str
    checksum: str


_entries: dict[str, _Entry] = {}
_files_being_loaded: list[Path] = []


def is_own(name: str) -> bool:
    return name.startswith(PREFIX)


def display_name(name: str) -> str:
    return re.sub(r"@[0-9a-f]{8}$", "", name.removeprefix(PREFIX))


def is_loaded(label: str) -> bool:
    return label in _entries


def loaded(label: str, kind: type[_Kind]) -> _Kind:
    if label not in _entries:
        raise MethodError(
            f"{FAILED}{display_name(label)} is not loaded, or its file differs from the one that "
            "the experiment began with. Name the file under `methods` in the config."
        )
    if not isinstance(method := _entries[label].method, kind):
        raise MethodError(
            f"{FAILED}{display_name(label)} cannot be used here, because it is not a subclass of "
            f"edgedetect.{kind.__name__}."
        )
    return method


def reference_of(label: str) -> str:
    """What another process must `load` to have the method of this label."""
    entry = _entries[label]
    if entry.obstacle:
        raise UserError(f"{display_name(label)} cannot run on daemons. {entry.obstacle}")
    return entry.reference


def checksum_of(label: str) -> str:
    """It changes when the code of the method is edited."""
    return _entries[label].checksum


def name_of(given: str | BaseMethod | type[BaseMethod]) -> str:
    """A user's object or reference becomes its label. Any other name is returned in lower case."""
    if not isinstance(given, str):
        return register(given)
    if is_own(given):
        return given
    return load(given) if _REFERENCE.fullmatch(given) else given.lower()


def refuse_while_loading() -> None:
    if _files_being_loaded:
        raise UserError(_NEEDS_GUARD.format(_files_being_loaded[-1]))


def load(reference: str) -> str:
    """Build the method that `FILE.py:Name`, `FILE.py:Name(k=1)` or `module:Name` refers to."""
    if not (match := _REFERENCE.fullmatch(reference)):
        raise UserError(f"{reference!r} names no method. Write it as FILE.py:Name or module:Name.")
    name, _, arguments = match["call"].partition("(")
    positional, named = _parse_arguments(match["call"]) if arguments else ([], {})
    module = _import(match["source"])
    found = getattr(module, name, None)
    if found is None:
        raise UserError(f"{match['source']} defines no {name}. Name a class at its top level.")
    if arguments and not isinstance(found, type):
        raise UserError(f"{name} is not a class, so it takes no arguments. Leave them out.")
    call = _call_text(name, positional, named)
    return _enter(_build(found, positional, named), call, Path(module.__file__ or ""))


def register(given: BaseMethod | type[BaseMethod]) -> str:
    """Make an object known to this process, and work out how a daemon would build it."""
    method = _build(given, [], {})
    kind = type(method)
    positional, named = method.constructor_arguments
    call = _call_text(kind.__name__, positional, named)
    file = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    if obstacle := _obstacle(method, call, file):
        call = call if _has_plain_arguments(call) else f"{kind.__name__}(...)"
    return _enter(method, call, file, obstacle)


def _enter(method: BaseMethod, call: str, file: Path, obstacle: str = "") -> str:
    label = PREFIX + call
    checksum = _checksum(file.read_bytes() if file.is_file() else _notebook_source(type(method)))
    if method.label_has_digest:
        label += f"@{_checksum(str(len(_entries)).encode()) if obstacle else checksum}"
    if len(label) > MAX_LABEL_LENGTH:
        raise UserError(f"The arguments of {call[:40]}... are too long. Make them defaults.")
    try:
        # Later changes to the user's object must not reach a run, nor a run's changes the object.
        kept = copy.deepcopy(method)
    except Exception as error:
        raise describe_failure(type(method).__name__, "as it was copied", error) from error
    _entries[label] = _Entry(kept, f"{file.absolute()}:{call}", obstacle, checksum)
    return label


def _notebook_source(kind: type) -> bytes:
    """Python can find the text of a notebook's functions, but not that of its classes."""
    source = ""
    for function in filter(inspect.isfunction, vars(kind).values()):
        with suppress(OSError):
            source += inspect.getsource(function)
    return source.encode()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]


def _build(found: object, positional: list[object], named: dict[str, object]) -> BaseMethod:
    kind = found if isinstance(found, type) else type(found)
    if not issubclass(kind, BaseMethod):
        raise UserError(
            f"{getattr(found, '__name__', kind.__name__)} is not a method. Write a subclass of "
            "edgedetect.Compression, AdditiveCompression, Aggregation or Architecture."
        )
    try:
        return found if isinstance(found, BaseMethod) else kind(*positional, **named)
    except Exception as error:
        raise describe_failure(kind.__name__, "as it was created", error) from error


def _obstacle(method: BaseMethod, call: str, file: Path) -> str:
    kind = type(method)
    if not file.is_file():
        return (
            "Each daemon loads it from a file, and it was defined in a notebook or at a prompt. "
            f"Save it to a file (in a notebook, with %%writefile mine.py) and pass "
            f"'mine.py:{kind.__name__}'."
        )
    body = ast.parse(file.read_bytes()).body
    if not any(isinstance(each, ast.ClassDef) and each.name == kind.__qualname__ for each in body):
        return f"Each daemon imports it, so define the class at the top level of {file}."
    guarded = any(isinstance(one, ast.If) and "__name__" in ast.dump(one.test) for one in body)
    if kind.__module__ == "__main__" and not guarded:
        return _NEEDS_GUARD.format(file)
    if not _has_plain_arguments(call):
        return "Each daemon builds it anew, so pass it only Python's numbers, strings and lists."
    rebuilt = vars(_build(kind, *method.constructor_arguments))
    for name, value in vars(method).items():
        plain = isinstance(value, bool | int | float | str | None)
        if name not in rebuilt or (plain and value != rebuilt[name]):
            return (
                f"Each daemon builds it anew as {call}, which would give it another `{name}`. "
                "Pass that value to the constructor."
            )
    return ""


def _call_text(name: str, positional: list[object], named: dict[str, object]) -> str:
    def shown(value: object) -> str:
        # A NumPy number, as from a sweep over np.linspace, is written as Python's own.
        return repr(value.item() if getattr(value, "shape", None) == () else value)  # type: ignore[attr-defined]

    arguments = [*map(shown, positional), *(f"{key}={shown(named[key])}" for key in sorted(named))]
    return f"{name}({', '.join(arguments)})" if arguments else name


def _has_plain_arguments(call: str) -> bool:
    try:
        return "(" not in call or bool(_parse_arguments(call))
    except UserError:
        return False


def _parse_arguments(call: str) -> tuple[list[object], dict[str, object]]:
    try:
        parsed = ast.parse(call, mode="eval").body
        if not isinstance(parsed, ast.Call) or not isinstance(parsed.func, ast.Name):
            raise ValueError(call)
        named = {str(each.arg): ast.literal_eval(each.value) for each in parsed.keywords}
        return [ast.literal_eval(each) for each in parsed.args], named
    except (SyntaxError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot read the arguments of {call}. Give numbers, quoted strings or lists, as in "
            "Name(share=0.1)."
        ) from error


def _import(source: str) -> ModuleType:
    file = Path(source).expanduser().absolute()
    if source.endswith(".py") and not file.is_file():
        raise UserError(f"There is no file {file}. Check the path of your method.")
    _files_being_loaded.append(file)
    try:
        return _import_file(file) if source.endswith(".py") else importlib.import_module(source)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == source:
            raise UserError(
                f"No module {source} is installed. Name the file instead, as in {source}.py:Name."
            ) from error
        raise describe_failure(f"in {source}", "as it was imported", error) from error
    finally:
        _files_being_loaded.pop()


def _import_file(file: Path) -> ModuleType:
    """Like a script, the file can import its neighbours. In a package, it is imported as such."""
    root = next(each for each in file.parents if not (each / "__init__.py").exists())
    if str(root) not in sys.path:
        sys.path.append(str(root))
    if root != file.parent:
        dotted = ".".join(file.relative_to(root).with_suffix("").parts)
        return importlib.import_module(dotted.removesuffix(".__init__"))
    # The name follows the content, so a file that is edited in a notebook is read again.
    content = file.read_bytes()
    name = f"own_method_{hashlib.sha256(bytes(file) + content).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(content, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
