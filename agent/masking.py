"""Keeps secret values out of everything that is shown, stored or sent to a model."""

import base64
import json
import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote, quote_plus

from agent.errors import InputError

SHORTEST_SECRET = 6
# Placeholders such as "local" or "dummy" stand in for keys, and masking those would mangle ordinary text.
SHORTEST_HOST_KEY = 12
HOST_KEY_ENDINGS = ("API_KEY", "_TOKEN", "SECRET", "SECRET_ACCESS_KEY", "PASSWORD")


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    """The values of the environment variables that the user named."""
    secrets = {name: os.environ.get(name, "") for name in names}
    for name, value in secrets.items():
        if not value:
            raise InputError(f"The secret {name} is not set. Export it, and give only its name.")
        if len(value) < SHORTEST_SECRET:
            raise InputError(f"The secret {name} is too short to mask: it needs {SHORTEST_SECRET} characters.")
    return secrets


def spellings(value: str) -> set[str]:
    """The value as it is, JSON-escaped, URL-encoded, and in base64 wherever it falls in a longer text."""
    raw = os.fsencode(value)
    escaped = (json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False))
    found = {value, *escaped, quote(raw), quote(raw, safe=""), quote_plus(raw)}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        found.add(encode(raw).decode())
        for offset in range(3):
            # The characters at either end also depend on the neighbouring bytes.
            first, last = -(-offset * 8 // 6), (offset + len(raw)) * 8 // 6
            found.add(encode(bytes(offset) + raw).decode()[first:last])
    return found


class Masker:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.names = {spelling: name for name, value in secrets.items() for spelling in spellings(value)}
        # `base64` and mail tools wrap their output, so a line break may fall anywhere in a long spelling.
        patterns = (r"\n?".join(map(re.escape, spelling)) for spelling in sorted(self.names, key=len, reverse=True))
        self._pattern = re.compile("|".join(patterns)) if self.names else None

    @classmethod
    def of_environment(cls, secret_names: Iterable[str] = ()) -> Masker:
        """Masks the named secrets, and the host's own keys wherever a ticket or an error quotes one."""
        values = {name: os.environ[name] for name in os.environ if name.endswith(HOST_KEY_ENDINGS)}
        keys = {name: value for name, value in values.items() if len(value) >= SHORTEST_HOST_KEY}
        return cls(keys | {name: os.environ[name] for name in secret_names if os.environ.get(name)})

    def __call__(self, text: str) -> str:
        return self._pattern.sub(self._label, text) if self._pattern and self.occurs_in(text) else text

    def occurs_in(self, text: str, line_break: str = "\n") -> bool:
        """Much quicker than the pattern, and nearly always false."""
        unwrapped = text.replace(line_break, "") if self.names else ""
        return any(spelling in text or spelling in unwrapped for spelling in self.names)

    def _label(self, match: re.Match[str]) -> str:
        name = self.names.get(match[0]) or self.names.get(match[0].replace("\n", ""), "")
        return f"[secret:{name}]"
