"""Each feature at its usual size and at ten times that, through the command and through Python."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from agent.store import Store
from benchmarks import jobs, players
from benchmarks.play import gaps_of
from benchmarks.scratch import DRIVERS, Failed, Scratch, import_seconds, median_seconds, run_options, scratch
from benchmarks.sections import Bench
from benchmarks.standin import Reply, Request, StandIn, stand_in

INTERFACES = ("cli", "python")


@dataclass
class Stopwatch:
    """Times operations through one interface. Each is given as the command's arguments and as an expression."""

    interface: str
    repeats: int
    times: dict[str, float] = field(default_factory=dict)

    def looks(self, place: Scratch, label: str, cli: str, python: str) -> None:
        """For an operation that changes nothing, and so can be repeated."""
        if self.interface == "python":
            self.times[label] = in_python(place, python, self.repeats)
        else:
            self.times[label] = median_seconds(lambda: place.agent(*cli.split()), self.repeats)

    def acts(self, place: Scratch, label: str, cli: str, python: str, model: StandIn | None = None) -> None:
        """`OPTIONS` in the expression stands for those of an unattended run with this model."""
        if self.interface == "python":
            options = f"yes=True, **{run_options(model)}" if model else ""
            self.times[label] = in_python(place, python.replace("OPTIONS", options))
        else:
            self.times[label] = place.agent(*cli.split(), model=model).seconds


def in_python(place: Scratch, expression: str, repeats: int = 1) -> float:
    return float(place.run(sys.executable, DRIVERS / "longleash_api.py", expression, repeats).out)


def at_both_sizes(bench: Bench, unit: str, usual: int, measure: Callable[[int, list[Stopwatch]], None]) -> None:
    sizes = [bench.size(usual), 10 * bench.size(usual)]
    operations: dict[str, dict[str, list[float]]] = {}
    for size in sizes:
        watches = [Stopwatch(interface, bench.repeats) for interface in INTERFACES]
        measure(size, watches)
        for watch in watches:
            for label, seconds in watch.times.items():
                operations.setdefault(label, {}).setdefault(watch.interface, []).append(seconds)
    bench.results.save("scale", unit, {"sizes": sizes, "operations": operations})


def cli(bench: Bench) -> None:
    """The quick commands, with stores of 100 and 1,000 runs."""
    at_both_sizes(bench, "stored runs", 100, _stored_runs)
    bench.results.save("measures", "import beside commands", bench.in_rounds(lambda: {"seconds": import_seconds()}))


def repos(bench: Bench) -> None:
    """A sandbox made ready, a run and `apply`, on repos of 5,000 and 50,000 files."""
    at_both_sizes(bench, "files", 5000, _files)


def knowledge(bench: Bench) -> None:
    """Knowledge of 100 and 1,000 entries."""
    at_both_sizes(bench, "knowledge entries", 100, _entries)


def plans(bench: Bench) -> None:
    """Plans of 20 and 200 steps: the run, its views, export, rewind and resume."""
    at_both_sizes(bench, "steps", 20, _steps)


def browser(bench: Bench) -> None:
    """Browser actions on pages of 100 and 1,000 rows."""
    at_both_sizes(bench, "page rows", 100, _rows)


def _stored_runs(count: int, watches: list[Stopwatch]) -> None:
    job = jobs.reading(20)
    with scratch(job.files) as place, stand_in(players.Longleash(job)) as model:
        run = place.agent("run", place.write("ticket.md", jobs.TICKET), model=model).json["run_id"]
        _copy_run(Store(place.home), run, count - 1)
        watches[0].looks(place, "--help", "--help", "")
        for watch in watches:
            watch.looks(place, "list", "list", "api.list_runs()")
            watch.looks(place, "status", f"status {run}", f"api.status({run!r})")
            watch.looks(place, "plan show", f"plan show {run}", f"api.state_of({run!r}).plan")


def _copy_run(store: Store, run: str, copies: int) -> None:
    row, events = store.find(run), store.events(run)
    assert row.result
    with store.transaction():
        for number in range(copies):
            copy = f"copy{number:04}"
            store.add_run(copy, row.kind, None, row.repo, row.title)
            store.set_result(copy, row.result.replace(run, copy))
            for event in events:
                store.append(copy, event)


def _files(count: int, watches: list[Stopwatch]) -> None:
    text = "".join(jobs.sources().values())
    files = {
        f"package{number // 1000}/part{number // 50}/module{number}.py": text[number * 53 : number * 53 + 1500]
        for number in range(count)
    }
    with scratch(files) as place, stand_in(players.Obedient()) as model:
        place.run("git", "repack", "-adq")
        watches[0].times["git clone --no-local"] = place.run(
            "git", "clone", "-q", "--no-local", ".", "../clone"
        ).seconds
        watches[1].acts(place, "sandbox ready", "", "await ready_sandbox()")
        for watch in watches:
            ticket = place.write("ticket.md", f"$ echo new > {watch.interface}.txt")
            watch.acts(place, "run of one step", f"run {ticket}", f"await api.run(Path('{ticket}'), OPTIONS)", model)
            run = _finished_run(place)
            watch.looks(place, "diff", f"diff {run}", f"await api.diff({run!r})")
            watch.acts(place, "apply", f"apply {run}", f"await api.apply({run!r})")


def _entries(count: int, watches: list[Stopwatch]) -> None:
    entries = [
        f"- key: entry{number}\n  value: {players.FINDING.format(path=f'part{number}')}\n"
        + (f"  tags: [area{number % 4}]\n" if number % 2 else f"  paths: ['part{number}/**']\n")
        for number in range(count)
    ]
    text = "Mend the errors in area1 and in part2/module.py."
    with scratch({"knowledge/entries.yaml": "".join(entries), "part2/module.py": ""}) as place:
        ticket = place.write("ticket.md", text)
        for watch in watches:
            watch.looks(place, "list", "knowledge list", "(await knowledge()).load()")
            watch.looks(place, "match", f"knowledge match {ticket}", f"await (await knowledge()).match({text!r})")
            watch.acts(place, "add", "knowledge add new value", "(await knowledge()).add('new', 'value')")
            watch.acts(place, "rm", "knowledge rm new", "(await knowledge()).remove('new')")


def _steps(count: int, watches: list[Stopwatch]) -> None:
    for watch in watches:
        with scratch() as place, stand_in(players.Obedient()) as model:
            ticket = place.write("ticket.md", "\n".join(f"$ touch file{number}" for number in range(count)))
            watch.acts(place, "run", f"run {ticket}", f"await api.run(Path('{ticket}'), OPTIONS)", model)
            run = _finished_run(place)
            watch.looks(place, "plan show", f"plan show {run}", f"api.state_of({run!r}).plan")
            watch.looks(place, "log", f"log {run}", f"[seen async for seen in api.follow({run!r}, live=False)]")
            watch.looks(place, "report", f"report {run}", f"api.report({run!r})")
            watch.looks(place, "export", f"export {run} --atif", f"export_atif({run!r})")
            watch.acts(place, "rewind", f"rewind {run} {count - 1}", f"await api.rewind({run!r}, '{count - 1}')")
            plan = place.agent("plan", "show", run, "--json").json
            plan["steps"][-1]["success"] = "It has run again."
            edited = place.write("plan.json", json.dumps(plan))
            call = f"await api.set_plan({run!r}, json.loads(Path('{edited}').read_text()))"
            watch.acts(place, "plan set", f"plan set {run} {edited}", call)
            watch.acts(place, "resume of the last step", f"resume {run}", f"await api.resume({run!r}, OPTIONS)", model)
            _finished_run(place)


def _finished_run(place: Scratch) -> str:
    result = place.agent("list", "--json").json[0]
    if result["status"] != "done":
        raise Failed(f"The run is {result['status']}: {result['summary']}")
    return str(result["run_id"])


def _rows(count: int, watches: list[Stopwatch]) -> None:
    rows = "".join(f"<tr><td>Item {number}<td><a href='#{number}'>Details {number}</a>" for number in range(count))
    form = "<input aria-label=Name><button onclick=\"this.textContent='Saved'\">Save</button>"
    with scratch({"index.html": f"<!doctype html><title>Stock</title>{form}<table>{rows}</table>"}) as place:
        ticket = place.write("ticket.md", "$ python3 -m http.server 8000 -b 127.0.0.1 >/dev/null 2>&1 & sleep 1")
        for watch in watches:
            with stand_in(Visitor(f"Item {count - 1}")) as model:
                watch.acts(place, "whole run", f"run {ticket}", f"await api.run(Path('{ticket}'), OPTIONS)", model)
                exchanges = model.exchanges()
            _finished_run(place)
            for exchange, gap in zip(exchanges, gaps_of(exchanges), strict=False):
                if exchange.reply.tool == "browser":
                    watch.times[exchange.reply.kind] = gap


@dataclass
class Visitor(players.Obedient):
    """Once the ticket's command has started the server, takes each browser action in turn."""

    wanted: str

    def __call__(self, request: Request) -> Reply:
        results = [message["content"] for message in request.messages if message["role"] == "tool"]
        if not results:
            return super().__call__(request)

        def ref(role: str) -> str:
            return "".join(re.findall(rf"{role} .*?\[ref=(\w+)\]", "\n".join(results))[-1:])

        actions = [
            ("open, with Chromium's start", {"action": "open", "url": "http://localhost:8000"}),
            ("open", {"action": "open", "url": "http://localhost:8000/index.html"}),
            ("snapshot", {"action": "snapshot"}),
            ("type", {"action": "type", "ref": ref("textbox"), "text": "Ada"}),
            ("click", {"action": "click", "ref": ref("button")}),
            ("screenshot", {"action": "screenshot"}),
            ("find", {"action": "find", "text": self.wanted}),
        ]
        if len(results) <= len(actions):
            label, arguments = actions[len(results) - 1]
            return Reply(label, "", "browser", arguments)
        worked = self.wanted in results[-1] and not any(result.startswith("error") for result in results)
        return Reply("finish", "", "finish_step", {"status": "done" if worked else "failed", "summary": request.last})
