"""Lists that are kept by hand agree with each other and with the tree."""

import re
import tomllib

import yaml
from benchbook.workflow.report.page import wheels
from running import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())


def test_every_package_is_shipped():
    tops = ("kernels", "platforms", "workflow")
    folders = {path.parent.relative_to(CHECKOUT) for top in tops for path in (CHECKOUT / top).rglob("*.py")}
    expected = {".".join(("benchbook", *folder.parts)) for folder in folders} | {"benchbook"}
    assert set(PROJECT["tool"]["setuptools"]["packages"]) == expected


def test_the_conda_environment_has_the_dependencies_at_their_pins():
    pins = dict(
        re.findall(r"^([\w-]+)(==.*)$", (CHECKOUT / "constraints.txt").read_text().lower(), re.MULTILINE)
    )
    names = [re.match(r"[\w-]+", each)[0] for each in PROJECT["project"]["dependencies"]]
    listed = yaml.safe_load((CHECKOUT / "environment.yml").read_text())["dependencies"][-1]["pip"]
    assert listed == [name + pins.get(name, "") for name in names]


def test_the_page_fetches_the_versions_that_are_tested():
    pins = (CHECKOUT / "constraints.txt").read_text().split()
    assert all(f"{name}=={version}" in pins for name, version in wheels.VERSIONS.items())
