"""Makes an engine of each commit, from a copy of the commit's files outside the working tree."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...base import archives
from ...base.errors import InputError, notify
from ...base.files import PACKAGE
from ...engines import registry, user_code
from ...engines.registry import EngineSource
from ...engines.snapshot import Snapshot
from ...engines.user_code import UserCode
from ...records.provenance import software
from ...records.schema import Project
from ..repository import GitError, Repository

_OUR_REGISTRY = "workflow/engines/registry.py"
# Only a commit's own registry knows which files its engine is made of. Every release has this function.
_WRITE_SNAPSHOT = """
import sys, types, zipfile
tree, name, output = sys.argv[1:]
sys.modules["benchbook"] = package = types.ModuleType("benchbook")
package.__path__ = [tree]
from benchbook.workflow.engines.registry import built_in
with zipfile.ZipFile(output, "w") as archive:
    for path, content in built_in(name).snapshot.files.items():
        archive.writestr(path, content)
"""


class CannotRun(Exception):
    """A commit's engine cannot be put together."""


def repository_of(today: EngineSource, revisions: Iterable[str]) -> Repository:
    """Finds the repository of a user's engine, or for one of ours a clone of benchbook."""
    if today.code:
        if found := Repository.around(today.code.root):
            return found
        raise InputError(
            f"the engine {today.engine.family} is in {today.code.root}, which is in no git repository"
        )
    # In another project's folder, a name such as HEAD~1 would be taken for one of that project's commits.
    are_hashes = all(re.fullmatch("[0-9a-fA-F]{7,}", each) for each in revisions)
    for folder in (Path.cwd(), *[PACKAGE] * (are_hashes or not Repository.around(Path.cwd()))):
        if (found := Repository.around(folder)) and (found.top / _OUR_REGISTRY).exists():
            return found
    raise InputError(
        f"{today.engine.name} is one of benchbook's engines, so its commits are benchbook's; "
        "run this in a clone of it, or install it from one with `pip install --editable` and give hashes"
    )


class Versions:
    """`today` is the engine as it stands now. `build` is a shell command to run in each commit's copy."""

    def __init__(self, today: EngineSource, repository: Repository, folder: Path, build: str | None) -> None:
        self._today, self._repository, self._folder, self._build = today, repository, folder.resolve(), build
        self._made: dict[str, EngineSource] = {}
        self._borrowed: set[Path] = set()

    def at(self, commit: str) -> EngineSource:
        """Raises CannotRun with the cause."""
        if commit not in self._made:
            tree = self._folder / commit
            shutil.rmtree(tree, ignore_errors=True)
            try:
                self._repository.export(commit, tree)
                if self._build:
                    _run(self._build, tree, "the build")
                code = self._today.code
                source = self._users(code, tree) if code else self._ours(tree)
            except (ValueError, GitError) as error:
                raise CannotRun(str(error).replace(f"{tree}/", "")) from None
            project = Project(commit=commit, dirty=False, committed=self._repository.commit(commit).date)
            restored = software([]).changed(commit=commit, project=project, restored=True)
            self._made[commit] = replace(source, software=restored, is_recorded=True)
        return self._made[commit]

    def workdir(self, commit: str) -> Path | None:
        """Returns the working folder's place in a commit's copy, where a user's relative paths start."""
        if not (self._today.code and self._is_in_working_tree(Path.cwd())):
            return None
        (folder := self._copy_of(Path.cwd(), self._folder / commit)).mkdir(parents=True, exist_ok=True)
        return folder

    def discard(self, commit: str) -> None:
        """Frees the disk of a commit's copy."""
        self._made.pop(commit, None)
        shutil.rmtree(self._folder / commit, ignore_errors=True)

    def _ours(self, tree: Path) -> EngineSource:
        engine, output = self._today.engine, tree / ".snapshot.zip"
        _run(
            [sys.executable, "-P", "-c", _WRITE_SNAPSHOT, str(tree), engine.name, str(output)],
            tree,
            "its import",
        )
        snapshot = Snapshot(archives.unpack(output, user_code.MAX_BYTES))
        return replace(self._today, engine=engine.changed(code_hash=snapshot.hash), snapshot=snapshot)

    def _users(self, today: UserCode, tree: Path) -> EngineSource:
        depends = [found for path in today.depends if (found := self._dependency(path, tree))]
        if today.file and not self._copy_of(today.file, tree).exists():
            names = self._repository.earlier_names(today.file)
            file = next((each for each in names if self._copy_of(each, tree).is_file()), today.file)
            today = replace(today, file=file, root=file.parent)
        root = self._copy_of(today.root, tree)
        # A module may be found through the path or an editable install, and so in the working tree.
        while strays := self._strays(code := user_code.under(root, today, depends)):
            for name, path in strays.items():
                home = self._copy_of(path.parents[name.count("/")], tree) / (top := name.split("/")[0])
                if not home.exists():
                    raise ValueError(f"it imports {top}, which it does not have")
                if not (root / top).exists():
                    (root / top).symlink_to(home)
                elif (root / top).resolve() != home.resolve():
                    raise ValueError(f"it has two modules called {top}")
        engine = self._today.engine
        source = registry.users(engine.family, engine.device, code).with_params(engine.params)
        return replace(source, engine=source.engine.changed(file=engine.file, depends=engine.depends))

    def _strays(self, code: UserCode) -> dict[str, Path]:
        return {name: path for name, path in code.modules.items() if self._is_in_working_tree(path)}

    def _is_in_working_tree(self, path: Path) -> bool:
        return path.is_relative_to(self._repository.top) and not path.is_relative_to(self._folder)

    def _dependency(self, path: Path, tree: Path) -> Path | None:
        """Finds a file under `depends`. One that git does not track, and no build made, is taken as it is."""
        if not self._is_in_working_tree(path):
            return path
        if (copy := self._copy_of(path, tree)).is_file():
            return copy
        if self._repository.tracks(path, "HEAD"):  # A later commit added it.
            return None
        if path not in self._borrowed:
            self._borrowed.add(path)
            name = path.relative_to(self._repository.top)
            notify(f"{name} is not committed, so every step uses today's; if a build makes it, give --build")
        copy.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy2(path, copy))

    def _copy_of(self, path: Path, tree: Path) -> Path:
        return tree / path.relative_to(self._repository.top)


def _run(command: str | list[str], folder: Path, what: str) -> None:
    """Raises ValueError with the command's last words."""
    done = subprocess.run(
        command,
        shell=isinstance(command, str),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines() or [f"status {done.returncode}"]
        raise ValueError(f"{what} failed: {said[-1]:.300}")
