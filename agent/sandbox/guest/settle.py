"""What the guest does once at each start: make its folders, become the image's user, set the environment."""

from __future__ import annotations

import grp
import os
import pwd
import shlex
import sys
from contextlib import suppress

from .disk import Disk, write_file

# Nobody is at a terminal, so nothing may wait for an editor, a pager or a password.
UNATTENDED = {
    "DEBIAN_FRONTEND": "noninteractive",
    "EDITOR": "true",
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PAGER": "cat",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
}


def settle(repo_dir: str, state_dir: str, user: str, wait_job_source: str) -> Disk:
    os.umask(0o022)
    for folder in (repo_dir, state_dir):
        os.makedirs(folder, exist_ok=True)
    if user:
        become(user, repo_dir, state_dir)
    disk = Disk(state_dir)
    bin_dir = disk.root / "bin"
    write_file(disk.root / "wait_job.py", wait_job_source.encode())
    wait_job = shlex.join([sys.executable, "-IS", str(disk.root / "wait_job.py"), str(disk.logs)])
    write_file(bin_dir / "wait-job", f'#!/bin/sh\nexec {wait_job} "$@"\n'.encode(), 0o755)
    os.environ.update(UNATTENDED, PATH=f"{bin_dir}:{os.environ.get('PATH', os.defpath)}")
    os.environ.setdefault("LANG", "C.UTF-8")
    os.environ.pop("OLDPWD", None)
    return disk


def become(user: str, repo_dir: str, state_dir: str) -> None:
    """`user` is a Dockerfile's USER: a name or a number, then perhaps a colon and a group."""
    name, _, group = user.partition(":")
    entry = next((entry for entry in pwd.getpwall() if name in (entry.pw_name, str(entry.pw_uid))), None)
    if not entry and not name.isdigit():
        raise OSError(f"its USER {name} is not in its /etc/passwd")
    uid, gid = (entry.pw_uid, entry.pw_gid) if entry else (int(name), 0)
    if group:
        gid = int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    if uid == 0:
        return
    home = entry.pw_dir if entry and os.path.isdir(entry.pw_dir) else os.path.join(state_dir, "home")
    if os.environ.get("HOME", "/root") in ("/", "/root"):
        os.makedirs(home, exist_ok=True)
        os.environ["HOME"] = home
    for folder in (repo_dir, state_dir):
        if os.stat(folder).st_uid != uid:
            give(folder, uid, gid)
    os.setgroups(os.getgrouplist(entry.pw_name, gid) if entry else [gid])
    os.setgid(gid)
    os.setuid(uid)


def give(folder: str, uid: int, gid: int) -> None:
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(OSError):
                os.lchown(os.path.join(parent, name), uid, gid)
    os.chown(folder, uid, gid)
