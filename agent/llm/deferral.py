"""Has litellm load providers and types only when it uses them, which spares it a quarter of its modules."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

IMPORTERS = ("litellm", "openai")
# These define types and classes. litellm's other modules also set things up, so they load in their usual order.
DEFERRED = ("openai.types.", "litellm.types.", "litellm.llms.")


class Deferred:
    def __contains__(self, name: str) -> bool:
        return f"{name}.".startswith(DEFERRED)


class Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = Deferred()
        super().exec_module(module)


class Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in IMPORTERS else None
        if not (spec and type(spec.loader) is SourceFileLoader):
            return None
        spec.loader = Loader(name, spec.loader.path)
        return spec


@contextmanager
def deferred_imports() -> Iterator[None]:
    """Python's own switch would hold for the whole process, and other threads import meanwhile."""
    sys.meta_path = [finder := Finder(), *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]
