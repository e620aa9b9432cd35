"""litellm loads less at first, and is the same library once the rest is used."""

import json

from agent.llm.library import SWITCHES
from tests.llm.test_choosing import python

DESCRIBE = """
import importlib, json, pathlib, re, sys, warnings
{load}
warnings.simplefilter("ignore")
loaded = [name for name in sys.modules if name.partition(".")[0] in ("litellm", "openai")]
if not (listing := pathlib.Path("modules")).exists():
    listing.write_text(" ".join(loaded))

def described(value):
    return len(value) if type(value) in (list, dict, set, tuple, frozenset) else type(value).__name__

modules = list(map(importlib.import_module, listing.read_text().split()))
names = [(module, name) for module in modules for name in list(vars(module)) if re.fullmatch(r"(?!__)\\w+", name)]
print(json.dumps([len(loaded), {{f"{{m.__name__}}.{{name}}": described(getattr(m, name)) for m, name in names}}]))
"""


def test_every_name_is_what_a_plain_import_makes_it(tmp_path):
    (everything, plain), (at_first, deferred) = (
        json.loads(python(DESCRIBE.format(load=load), tmp_path, **SWITCHES))
        for load in ("import litellm", "from agent.llm.library import litellm; litellm()")
    )
    assert at_first < 0.8 * everything
    assert {name: (kind, deferred.get(name)) for name, kind in plain.items() if deferred.get(name) != kind} == {}
