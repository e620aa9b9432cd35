"""Lets Harbor drive the agent: `harbor run --agent agent.integrations.harbor:Longleash --model ...`.

A task's container is the sandbox, so the agent is installed in it and works on the task's own folder.
"""

import json
import shlex
import shutil
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

PACKAGE = Path(__file__).parent.parent
PLACE = "/installed-agent"
PROVIDER_VARIABLES = ("API_KEY", "API_BASE", "API_VERSION")
TRAJECTORY = "trajectory.json"

# uv finds a Python that is new enough, or fetches one.
INSTALL = f"""
set -e
python3 -m venv {PLACE}/uv && {PLACE}/uv/bin/pip install --quiet uv
export UV_PYTHON_INSTALL_DIR={PLACE}/python
{PLACE}/uv/bin/uv venv --quiet --no-project --python '>=3.15' {PLACE}/venv
{PLACE}/uv/bin/uv pip install --quiet --no-config --compile-bytecode --python {PLACE}/venv -r {PLACE}/source/needs.txt
echo {PLACE}/source > "$(echo {PLACE}/venv/lib/python*/site-packages)/longleash.pth"
"""

# The run's repo is a copy, since the agent's own git must not share a .git with its commands. The task gets its
# own .git back, with the work as uncommitted changes.
RUN = """
export AGENT_HOME=$(mktemp -d)
copy=$(mktemp -d)
[ "$PWD" != / ] || cd "$(mktemp -d)"
cp -a . "$copy" || exit
echo "workdir = '''$PWD'''" > "$AGENT_HOME/config.toml"
agent() {{ {python} -P -m agent "$@"; }}
agent run {logs}/ticket.md --repo "$copy" --include "$copy" {flags} > {logs}/result.json 2> {logs}/longleash.txt
code=$?
if [ -f .git/longleash ]; then rm -rf .git; [ ! -e "$copy/.git" ] || cp -a "$copy/.git" .git; fi
run=$(ls "$AGENT_HOME/runs")
[ -z "$run" ] || {{ agent export "$run" --atif > {logs}/{trajectory}; agent report "$run" > {logs}/report.md; }}
# The last checks may have left the old source in place, to see that the new tests fail on it.
if [ $code -le 1 ] && agent diff "$run" > "$AGENT_HOME/patch" && [ -s "$AGENT_HOME/patch" ]; then
    export GIT_DIR="$AGENT_HOME/runs/$run/origin.git" GIT_WORK_TREE=$PWD GIT_INDEX_FILE="$AGENT_HOME/index"
    git read-tree HEAD && git apply --cached --whitespace=nowarn "$AGENT_HOME/patch" || exit
    git diff-index --cached --name-only -z --diff-filter=D HEAD | xargs -0 rm -f --
    git diff-index --cached --name-only -z --diff-filter=d HEAD | git checkout-index --force -z --stdin || exit
fi
# Giving up, or reaching a limit, is an outcome for the verifier to judge.
[ $code != 2 ] && [ -s {logs}/result.json ] || {{ cat {logs}/longleash.txt >&2; exit 1; }}
"""


class Options(InstalledAgentOptions):
    flags: str = ""
    """More flags for `agent run`, such as `--max-cost 5`."""
    python: str = f"{PLACE}/venv/bin/python"
    """With `skip_install`, the image's Python that has Longleash."""


class Longleash(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True)
    options_model = Options

    @staticmethod
    def name() -> str:
        return "longleash"

    def version(self) -> str:
        return distribution("longleash").version

    async def install(self, environment: BaseEnvironment) -> None:
        """Installs this very copy of the package, so that what is measured is what you have."""
        await self.ensure_system_dependencies(environment, ("bash", "git", "python3", "python_venv", "ca_certificates"))
        own = distribution("longleash")
        with TemporaryDirectory() as folder:
            shutil.copytree(PACKAGE, Path(folder, "agent"), ignore=shutil.ignore_patterns("__pycache__"))
            (metadata := Path(folder, f"longleash-{own.version}.dist-info")).mkdir()
            (metadata / "METADATA").write_text(own.read_text("METADATA") or "", encoding="utf-8")
            Path(folder, "needs.txt").write_text("\n".join(need for need in own.requires or () if "extra" not in need))
            Path(folder).chmod(0o755)
            await environment.upload_dir(folder, f"{PLACE}/source")
        await self.exec_as_root(environment, INSTALL, cwd=PLACE)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        logs = str(self.environment_logs_dir)
        with TemporaryDirectory() as folder:
            (ticket := Path(folder, "ticket.md")).write_text(self.render_instruction(instruction), encoding="utf-8")
            await environment.upload_file(ticket, f"{logs}/ticket.md")
        flags = ["--yes", "--no-questions", "--json", "--sandbox", "none", "--network", "public"]
        flags += [*(["--model", self.model_name] if self.model_name else []), *shlex.split(self.options.flags)]
        command = RUN.format(
            python=shlex.quote(self.options.python),
            logs=shlex.quote(logs),
            flags=shlex.join(flags),
            trajectory=TRAJECTORY,
        )
        await self.exec_as_agent(environment, command, env=self._provider_variables())

    def populate_context_post_run(self, context: AgentContext) -> None:
        if (path := self.logs_dir / TRAJECTORY).exists() and path.stat().st_size:
            trajectory = json.loads(path.read_text(encoding="utf-8"))
            totals = trajectory["final_metrics"]
            context.n_input_tokens = totals.get("total_prompt_tokens")
            context.n_cache_tokens = totals.get("total_cached_tokens")
            context.n_output_tokens = totals.get("total_completion_tokens")
            context.cost_usd = totals.get("total_cost_usd")
            context.metadata = trajectory["extra"]

    def _provider_variables(self) -> dict[str, str]:
        """Only the key of the model's own provider enters the container. `--agent-env` passes any others."""
        provider = (self.model_name or "").partition("/")[0].upper()
        names = [f"{provider}_{variable}" for variable in PROVIDER_VARIABLES]
        return {name: value for name in names if (value := self._get_env(name))}
