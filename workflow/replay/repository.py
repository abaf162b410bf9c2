"""Reads a git repository's commits. Nothing here writes to its working tree, index or references."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..analysis.history import COMMIT_SHOWN
from ..base.errors import BenchbookError, InputError

_SUBMODULE = "160000"  # the mode of a tree's entry that is another repository's commit


class GitError(BenchbookError):
    pass


@dataclass(frozen=True)
class Commit:
    hash: str
    date: datetime
    subject: str

    def __str__(self) -> str:
        return f"{self.hash[:COMMIT_SHOWN]} {self.subject}"


@dataclass(frozen=True)
class Repository:
    top: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        try:
            return cls(Path(cls(folder)._git("rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            if "not a git repository" in str(error):
                return None
            raise

    def resolve(self, revision: str, option: str) -> str:
        with suppress(GitError):
            if (found := self._git("rev-parse", "--verify", "--end-of-options", revision)).isalnum():
                return self._git("rev-parse", "--verify", f"{found}^{{commit}}")
        raise InputError(f"{option}: {self.top} has no commit {revision!r}{self._if_shallow()}")

    def commit(self, name: str) -> Commit:
        shown = self._git("log", "-1", "--no-show-signature", "--format=%H %cI %s", name)
        full, date, subject = f"{shown} ".split(" ", 2)
        return Commit(full, datetime.fromisoformat(date), subject.strip())

    def between(self, good: str, bad: str) -> dict[str, list[str]]:
        """Maps each commit that descends from `good` and leads to `bad` to its parents, which come first.

        A branch that forked before `good` is left out. It lacks what `good` has gained, and may look slow.
        """
        if good == bad:
            raise InputError(f"--good and --bad are the same commit, {good[:COMMIT_SHOWN]}")
        if not (parents := self._path(good, bad)):
            if self._path(bad, good):
                raise InputError("--bad is older than --good; swap them, and add --faster to find a speed-up")
            remedy = "`git merge-base` gives the newest commit that they share"
            raise InputError(f"--good is no ancestor of --bad; {remedy}{self._if_shallow()}")
        return parents

    def merges_other_work(self, commit: str) -> bool:
        return len(self._git("rev-list", "--parents", "-1", commit).split()) > 2

    def shares_history_with(self, other: "Repository") -> bool:
        """Says whether the two are clones or worktrees of one project."""
        own, theirs = (
            set(each._git("rev-list", "--max-parents=0", "HEAD").split()) for each in (self, other)
        )
        return bool(own & theirs)

    def earlier_names(self, path: Path) -> list[Path]:
        """Lists the paths that a file has had, the newest first."""
        options = "--follow", "--name-only", "--format=", "-z"
        names = self._git("log", *options, "HEAD", "--", str(path.relative_to(self.top))).split("\0")
        return [self.top / name for name in dict.fromkeys(filter(None, names))]

    def tracks(self, path: Path, commit: str) -> bool:
        return bool(self._git("ls-tree", commit, "--", f":(literal){path.relative_to(self.top)}"))

    def export(self, commit: str, folder: Path) -> None:
        """Writes the commit's files, with those of its submodules. `git archive` would leave some out."""
        folder.mkdir(parents=True, exist_ok=True)
        index = folder.with_name(f"{folder.name}.index")
        whole = "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false"
        self._git(*whole, "read-tree", commit, index=index)
        self._git(*whole, "checkout-index", "--all", f"--prefix={folder}/", index=index)
        index.unlink()
        for entry in self._git("ls-tree", "-r", "-d", "-z", commit).split("\0"):
            about, _, name = entry.partition("\t")
            if about.startswith(_SUBMODULE) and (self.top / name / ".git").exists():
                Repository(self.top / name).export(about.split()[2], folder / name)

    def _path(self, start: str, end: str) -> dict[str, list[str]]:
        order = "--ancestry-path", "--topo-order", "--reverse", "--parents"
        lines = self._git("rev-list", *order, f"{start}..{end}").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def _if_shallow(self) -> str:
        is_shallow = self._git("rev-parse", "--is-shallow-repository") == "true"
        return "; this clone is shallow, and `git fetch --unshallow` gets the rest" * is_shallow

    def _git(self, *arguments: str, index: Path | None = None) -> str:
        variables = os.environ | {"LC_ALL": "C"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
        command = ["git", "--no-optional-locks", "-C", str(self.top), *arguments]
        done = subprocess.run(command, capture_output=True, env=variables, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise GitError(f"git, in {self.top}: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout).removesuffix("\n")
