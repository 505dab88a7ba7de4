"""Builds the Python package, with the library inside it. Its metadata is in pyproject.toml."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


class BuildPackage(build_py):
    def run(self) -> None:
        super().run()
        build = os.environ.get("PLAIT_BUILD", "build")
        jobs = os.environ.get("JOBS", os.cpu_count() or 1)
        subprocess.check_call(["make", f"-j{jobs}", f"BUILD={build}", f"{build}/libplait.so"])
        generate = [sys.executable, "-B", "python/tools/generate.py"]
        subprocess.check_call([*generate, f"{build}/libplait.so", f"{self.build_lib}/plait"])


class BuildWheel(bdist_wheel):
    """The wheel suits one platform, and every version of Python."""

    def initialize_options(self) -> None:
        super().initialize_options()
        self.plat_name = sysconfig.get_platform()


setup(
    version=re.findall(r'PLAIT_VERSION "(.+)"', Path("include/plait/base.h").read_text("utf-8"))[0],
    cmdclass={"build_py": BuildPackage, "bdist_wheel": BuildWheel},
)
