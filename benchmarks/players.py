"""What the stand-in says: the same job, in the tools of each agent."""

import itertools
import re
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.bill import text_of, tokens_of
from benchmarks.jobs import Job, Turn
from benchmarks.standin import Reply, Request

THOUGHT = (
    "Note {number}. What I have seen so far agrees with the ticket, but it does not yet show how a failure travels "
    "back to the caller, or whether the same convention holds in the neighbouring code. I will turn to {path} next, "
    "compare it with the earlier modules, and keep track of anything that differs."
)
FINDING = (
    "In {path} the public functions raise ValueError for bad arguments and let OSError through, while two private "
    "helpers return None instead, so their callers must test the result."
)
NOTE_NUMBER = re.compile(r"Note (\d+)\. What I have seen")


def findings(turns: list[Turn], *, tokens: int = 0, words: int = 0) -> str:
    """Prose of this length that differs with the turns that it is about, as a model's would."""
    said: list[str] = []
    for turn in itertools.cycle(turns[::-1]):
        for word in FINDING.format(path=turn.path).split():
            if len(said) >= words and (not tokens or len(tokens_of(" ".join(said))) >= tokens):
                return " ".join(said)
            said.append(word)
    raise ValueError("There are no turns to speak of.")


@dataclass
class JobPlayer:
    """Plays a job's turns in order, and checks each result as it comes back."""

    job: Job
    played: int = 0
    awaited: Turn | None = None

    def __call__(self, request: Request) -> Reply:
        faults = self.faults_of(request)
        return replace(self.answer(request), turn=self.played, faults=faults)

    def answer(self, request: Request) -> Reply:
        raise NotImplementedError

    def call_for(self, turn: Turn) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError

    def faults_of(self, request: Request) -> list[str]:
        results = [message for message in request.messages if message["role"] == "tool"]
        if not (turn := self.awaited) or not results:
            return []
        self.awaited, result = None, text_of(results[-1])
        missing = [word for word in re.findall(r"\w{3,}", turn.expected, re.ASCII) if word not in result]
        return [f"`{turn.command}` came back without {missing[:3]}: {result[:300]!r}"] if missing else []

    def take(self, turn: Turn, kind: str | None = None) -> Reply:
        self.awaited = turn
        return Reply(kind or turn.kind, THOUGHT.format(number=self.played + 1, path=turn.path), *self.call_for(turn))

    def take_next(self) -> Reply:
        reply = self.take(self.job.turns[self.played])
        self.played += 1
        return reply

    def recap(self) -> str:
        return findings(self.job.turns[: self.played], words=200)


@dataclass
class Longleash(JobPlayer):
    planned: bool = False
    step: int = 0
    closed: int = 0
    """The turns in the steps that are closed."""
    to_read_again: list[Turn] = field(default_factory=list)

    def faults_of(self, request: Request) -> list[str]:
        notes = [int(number) for message in request.messages for number in NOTE_NUMBER.findall(text_of(message))]
        results = sum(message["role"] == "tool" for message in request.messages)
        stale = any(number <= self.closed for number in notes)
        faults = super().faults_of(request)
        if stale or results > self.played - self.closed + 1:  # One is the re-read.
            faults.append(f"A request in step {self.step + 1} holds a turn of an earlier step: {request.last[:300]!r}")
        return faults

    def answer(self, request: Request) -> Reply:
        if "submit_plan" in request.tools:
            return self.review(request)
        if request.messages[-1]["role"] == "user" and len(request.messages) > 2:
            self.read_again(self.job.turns[: self.played])
            return Reply("hand-over", self.recap())
        if self.to_read_again:
            return self.take(self.to_read_again.pop(), "re-read")
        turns = self.job.steps[self.step]
        if self.played < self.closed + len(turns):
            return self.take_next()
        self.step, self.closed = self.step + 1, self.played
        self.read_again(turns)
        return Reply("finish", "", "finish_step", {"status": "done", "summary": findings(turns, tokens=100)})

    def read_again(self, turns: list[Turn]) -> None:
        """A new conversation starts with an empty working memory, so it looks at the last file or page again."""
        self.to_read_again = [turn for turn in turns if turn.kind in ("read", "open")][-1:]

    def review(self, request: Request) -> Reply:
        if not self.planned:
            self.planned = True
            return Reply("plan", "", "submit_plan", {"steps": [self.planned_step(turns) for turns in self.job.steps]})
        if self.step == len(self.job.steps):
            summary = findings(self.job.turns, tokens=100)
            return Reply("review", "", "conclude", {"status": "done", "summary": summary})
        return Reply("review", "", "proceed", {"digest": self.recap()} if "Pass `digest`" in request.last else {})

    def planned_step(self, turns: list[Turn]) -> dict[str, Any]:
        return {
            "goal": f"Review the handling of errors in {turns[0].path} and the modules near it.",
            "success": "Each inconsistency there is recorded.",
            "checks": [self.job.check.format(path=turns[0].path)],
        }

    def call_for(self, turn: Turn) -> tuple[str, dict[str, Any]]:
        if turn.edit:
            return "edit", {"path": turn.path, "old": turn.edit[0], "new": turn.edit[1]}
        return ("browser", turn.browser) if turn.browser else ("shell", {"command": turn.command})


@dataclass
class PeerPlayer(JobPlayer):
    """One conversation with no steps. A peer asks for a summary of it when it prunes."""

    repo: str = ""

    def faults_of(self, request: Request) -> list[str]:
        awaited, faults = self.awaited, super().faults_of(request)
        if faults and wants_summary(request):  # It may leave out the latest turns, which the next request then holds.
            self.awaited = awaited
            return []
        return faults

    def answer(self, request: Request) -> Reply:
        if wants_summary(request):
            return Reply("summary", self.recap())
        if self.played < len(self.job.turns):
            return self.take_next()
        return self.finish(findings(self.job.turns, tokens=100))

    def finish(self, summary: str) -> Reply:
        return Reply("finish", summary)


def wants_summary(request: Request) -> bool:
    return not request.tools or (request.messages[-1]["role"] == "user" and "Do not call any tools" in request.last)


class MiniSweAgent(PeerPlayer):
    def call_for(self, turn: Turn) -> tuple[str, dict[str, Any]]:
        return "bash", {"command": turn.command}

    def finish(self, summary: str) -> Reply:
        return Reply("finish", summary, "bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})


class OpenHands(PeerPlayer):
    def call_for(self, turn: Turn) -> tuple[str, dict[str, Any]]:
        if turn.edit:
            place = {"command": "str_replace", "path": f"{self.repo}/{turn.path}"}
            return "file_editor", place | {"old_str": turn.edit[0], "new_str": turn.edit[1]}
        return "terminal", {"command": turn.command}

    def finish(self, summary: str) -> Reply:
        return Reply("finish", "", "finish", {"message": summary})


class DeepAgents(PeerPlayer):
    def call_for(self, turn: Turn) -> tuple[str, dict[str, Any]]:
        if turn.edit:
            return "edit_file", {"file_path": f"/{turn.path}", "old_string": turn.edit[0], "new_string": turn.edit[1]}
        return "execute", {"command": turn.command}


@dataclass
class Obedient:
    """Answers from each request alone, so it serves many agents at once and outlasts a rewind.

    It plans a step for each `$ COMMAND` line of the ticket, and in a step runs that command.
    """

    def __call__(self, request: Request) -> Reply:
        prompt = text_of(request.messages[-1 if not request.tools else 1])
        done = {"status": "done", "summary": FINDING.format(path="the module")}
        if "submit_plan" in request.tools:
            if "There is no plan yet" in prompt:
                steps = [{"goal": line, "success": "It has run."} for line in re.findall(r"\$ .+", prompt)]
                return Reply("plan", "", "submit_plan", {"steps": steps})
            if "Routine review" not in prompt:
                status = "done" if "The checks ran" in prompt else "failed"
                return Reply("review", "", "conclude", {"status": status, "summary": prompt[-500:]})
            digest = {"digest": 7 * done["summary"]} if "Pass `digest`" in prompt else {}
            return Reply("review", "", "proceed", digest)
        command = re.search(r"\$ (.+)", prompt.rpartition("# Your task")[2])
        if command and request.messages[-1]["role"] == "user":
            return Reply("command", "", "shell", {"command": command[1]})
        if command and "exit_code: 0" not in request.last:
            done = {"status": "failed", "summary": request.last}
        ending = request.tools & {"finish_step", "conclude"}
        return Reply("finish", "", ending.pop(), done) if ending else Reply("answer", done["summary"])
