"""The bubblewrap back end: this machine's tools, without its homes, credentials or network."""

import asyncio
import os
import shutil
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

from agent.config import home
from agent.errors import InputError
from agent.sandbox.launch import guest_command
from agent.sandbox.local import LocalMachine
from agent.sandbox.sandbox import Sandbox
from agent.sandbox.spec import REPO_DIR, STATE_DIR, SandboxSpec

WALLS = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL")
HOME = "/home/agent"
SYSTEM = ("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
STANDARD_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
# Named one by one, because the rest of /etc holds keys, and registry settings with tokens in them.
SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "passwd", "group", "nsswitch.conf", "localtime"),
    *("os-release", "debian_version", "protocols", "services", "mime.types", "magic", "terminfo", "fonts"),
    *("ssl/certs", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust", "crypto-policies"),
    *("python3*", "perl", "java*", "php", "R", "chromium", "chromium.d"),
)
HOSTS = "127.0.0.1 localhost sandbox\n::1 localhost\n"


async def problem(*options: str) -> str | None:
    """Why bubblewrap cannot run here with these options, if it cannot."""
    if sys.platform != "linux":
        return "it runs on Linux only"
    if not (bwrap := shutil.which("bwrap")):
        return "it is not installed"
    mounts = ["--ro-bind", "/usr", "/usr", *options, *system_mounts(), "--proc", "/proc"]
    argv = [bwrap, *WALLS, *mounts, "/bin/sh", "-c", ":"]
    trial = await asyncio.create_subprocess_exec(*argv, stdin=DEVNULL, stderr=PIPE, env={})
    _, errors = await trial.communicate()
    return (" ".join(errors.decode(errors="replace").split()) or "it failed") if trial.returncode else None


async def open_bubblewrap(spec: SandboxSpec) -> Sandbox:
    machine = LocalMachine("bubblewrap", spec.name)
    # Writes to /usr land on the sandbox's disk. Where overlays do not work, as before 0.11, it is read-only.
    usr = ["--overlay-src", "/usr", "--overlay", str(machine.folder("usr")), str(machine.folder("overlay")), "/usr"]
    if await problem(*usr):
        usr = ["--ro-bind", "/usr", "/usr"]
        if reason := await problem():
            if machine.fresh:
                await machine.discard()
            raise InputError(f"Cannot use bubblewrap: {reason}. Install it and allow user namespaces, or use Docker.")

    path = tool_folders()
    machine.repo_dir, machine.state_dir = spec.workdir or REPO_DIR, STATE_DIR
    (machine.disk / "hosts").write_text(HOSTS)
    kept = {"state": STATE_DIR, "home": HOME, "tmp": "/tmp", "workspace": machine.repo_dir}
    argv = [shutil.which("bwrap") or "bwrap", *WALLS, "--hostname", "sandbox", *usr, *system_mounts()]
    argv += ["--proc", "/proc", "--dev", "/dev", "--dir", "/var/tmp", "--dir", "/run"]
    argv += ["--ro-bind", str(machine.disk / "hosts"), "/etc/hosts"]
    installed = {installation(Path(folder)) for folder in path if folder.startswith("/opt/")}
    for shown in (*sorted(installed), *(found for name in SETTINGS for found in Path("/etc").glob(name))):
        argv += ["--ro-bind-try", str(shown), str(shown)]
    for private in private_folders():
        if any(private.is_relative_to(shown) for shown in (Path("/usr"), *installed)):
            argv += ["--tmpfs", str(private)]
    for name, place in kept.items():
        argv += ["--bind", str(machine.folder(name)), place]
    env = {"PATH": ":".join([f"{HOME}/.local/bin", *path]), "HOME": HOME, "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    return await machine.start([*argv, *guest_command()], env, spec)


def system_mounts() -> list[str]:
    options = []
    for folder in SYSTEM:
        is_link = os.path.islink(folder)
        options += ["--symlink", os.readlink(folder), folder] if is_link else ["--ro-bind-try", folder, folder]
    return options


def tool_folders() -> list[str]:
    """The user's PATH, less whatever lies outside the system's own folders."""
    chosen = [os.path.normpath(folder) for folder in os.get_exec_path()]
    shared = [folder for folder in chosen if folder.startswith(("/usr/", "/opt/", "/nix/store/"))]
    return list(dict.fromkeys([*shared, *STANDARD_PATH]))


def installation(folder: Path) -> Path:
    """A tool in /opt/go/bin needs the rest of /opt/go, and nothing else of /opt."""
    return folder.parent if folder.name == "bin" and folder.parent != Path("/opt") else folder


def private_folders() -> list[Path]:
    """These stay hidden even on a machine that keeps them under /usr or /opt."""
    folders = {folder.resolve() for folder in (Path.home(), home(), Path("/usr/src"), Path("/usr/local/etc"))}
    return sorted(folder for folder in folders if folder.is_dir() and str(folder) not in STANDARD_PATH)
