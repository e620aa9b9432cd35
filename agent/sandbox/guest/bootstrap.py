"""Given to `python -c`: reads the guest's modules from stdin and runs them. Its arguments are other Pythons to try.

An old interpreter has to get as far as handing over to the next, so the syntax here is Python 2's as well.
"""

import gc
import os
import sys

gc.disable()  # until the guest is loaded, since nothing made by then is garbage

try:
    if sys.hexversion < 0x03080000:
        raise ImportError
    sys.modules["ssl"] = None  # type: ignore[assignment]  # asyncio would load it, for a third of the guest's start.
    import asyncio  # noqa: F401
    import ctypes  # noqa: F401
    import importlib.util
    import json
    import select
except ImportError:
    if sys.argv[1:]:
        os.execvp(sys.argv[1], [sys.argv[1], "-ESc", os.environ["LONGLEASH_BOOTSTRAP"]] + sys.argv[2:])  # noqa: RUF005
    sys.exit("missing: python3")

sys.path.remove("")
os.environ.pop("LONGLEASH_BOOTSTRAP", None)
# A host that died while the engine was starting us may have left stdin open.
if not select.select([0], [], [], 120)[0]:
    sys.exit("the host sent nothing")
sources = json.loads(sys.stdin.buffer.readline())


class Importer:
    def find_spec(self, name, *_):  # type: ignore[no-untyped-def]
        if name in sources:
            return importlib.util.spec_from_loader(name, self, is_package=name == "guest")  # type: ignore[arg-type]
        return None

    def create_module(self, spec):  # type: ignore[no-untyped-def]
        return None

    def exec_module(self, module):  # type: ignore[no-untyped-def]
        exec(compile(sources[module.__name__], module.__name__, "exec"), module.__dict__)


sys.meta_path.insert(0, Importer())
server = importlib.import_module("guest.server")
gc.freeze()
gc.enable()
server.main(sources["guest.wait_job"])
