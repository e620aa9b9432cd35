"""Installs a conda-forge package into a folder, on a machine with no conda: conda_forge.py PACKAGE FOLDER"""

import asyncio
import os
import sys

import rattler


async def install(package, folder):
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
# The library's threads crash an interpreter that shuts down in good order.
os._exit(0)
