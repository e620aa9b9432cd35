"""The files that the agent can look up in the sandbox, outside the repo: transcripts, its scratchpad and skills."""

import posixpath
from pathlib import Path

from agent.events import NoteForgotten, NoteKept
from agent.memory.scratchpad import contents, file_name, keep_file, why_refused
from agent.memory.skills import Skill
from agent.memory.working import transcript
from agent.records import Note
from agent.runner.state import RunState
from agent.sandbox import Sandbox
from agent.store import RunLog


class Keepsakes:
    """The store has the originals, so a new sandbox gets them all again."""

    def __init__(self, log: RunLog, state: RunState) -> None:
        self.skills: list[Skill] = []
        self.prefix = ""
        """Keeps apart the runs that share a sandbox."""
        self._log, self._state = log, state
        self._sandbox: Sandbox | None = None

    def folder(self, name: str) -> str:
        return posixpath.join(self._sandbox.state_dir, self.prefix + name) if self._sandbox else f"the sandbox's {name}"

    async def move_into(self, sandbox: Sandbox) -> None:
        if sandbox is self._sandbox:
            return
        self._sandbox = sandbox
        if self.skills:
            sandbox.variables["SKILLS"] = self.folder("skills")
        for skill in self.skills:
            for path, data in skill.files().items():
                await sandbox.write(f"{self.folder('skills')}/{skill.name}/{path}", data, 0o755)
        await self.refresh()

    async def refresh(self) -> None:
        """Makes the copies match the run's memory, which a roll-back may have changed."""
        if self._sandbox and self._state.attempts:
            await self._sandbox.call(["rm", "-rf", self.folder("steps"), self.folder("scratchpad")])
            for step_id in self._state.closed:
                await self.keep_transcript(step_id)
        for note in self._state.memory.notes.values():
            await self._write(self._path(note.name), contents(note, self._files))

    async def keep_transcript(self, step_id: str) -> str:
        if self._sandbox is None:
            return ""
        recorded = self._log.store.conversations(self._state.id, self._state.conversations_of(step_id))
        path = f"{self.folder('steps')}/{step_id}.txt"
        await self._write(path, transcript(recorded).encode())
        return path

    async def remember(self, name: str, text: str, data: bytes | None) -> str:
        note = Note(name=name, text=text, size=len(data or b""))
        if refusal := why_refused(self._state.memory.notes, note):
            return refusal
        if data is not None:
            readable = data.decode(errors="replace")
            if self._log.mask(readable) != readable:
                return "Not kept: the file holds a secret's value."
            note = note.model_copy(update={"file": keep_file(self._files, data)})
        note = self._log.record(NoteKept(note=note)).note
        await self._write(self._path(name), contents(note, self._files))
        return "Kept." if data is None else f"Kept as {self._path(name)}"

    async def forget(self, name: str) -> str:
        if name not in (notes := self._state.memory.notes):
            return f"Nothing has that name. The scratchpad holds: {', '.join(notes) or 'nothing'}"
        self._log.record(NoteForgotten(name=name))
        if self._sandbox:
            await self._sandbox.call(["rm", "-f", self._path(name)])
        return "Forgotten."

    @property
    def _files(self) -> Path:
        return self._log.store.folder(self._state.id) / "scratchpad"

    def _path(self, name: str) -> str:
        return f"{self.folder('scratchpad')}/{file_name(name)}"

    async def _write(self, path: str, data: bytes) -> None:
        if self._sandbox:
            await self._sandbox.write(path, data)
