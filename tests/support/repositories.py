"""Git repositories for tests, in the current folder."""

import subprocess
from pathlib import Path


def git(*arguments, folder="."):
    settings = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"]
    options = [word for each in settings for word in ("-c", each)]
    return subprocess.check_output(["git", "-C", folder, *options, *arguments], text=True).strip()


def commit(files, subject="Change", folder="."):
    """Writes the files, deletes those that are None, and returns the hash of a commit of them."""
    if not Path(folder, ".git").exists():
        git("init", "--quiet", "--initial-branch=main", folder)
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
        git("add", "--", name, folder=folder)
    git("commit", "--quiet", "--allow-empty", "--message", subject, folder=folder)
    return git("rev-parse", "HEAD", folder=folder)
