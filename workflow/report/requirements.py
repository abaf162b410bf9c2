"""The pins that rebuild a record's environment."""

import re

from ..records.schema import Record


def requirements(record: Record) -> list[str]:
    """Returns lines for `pip install -r`. A record may be a stranger's, so only plain pins get through."""
    software = record.software
    about = f"Python {software.python}, benchbook {software.benchbook}, commit {software.commit or 'unknown'}"
    lines = ["# " + " ".join(about.split())]
    for name, version in sorted((software.packages | record.cell.engine.libraries).items()):
        pin = f"{name}=={version}"
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*==[\w.!+-]+", pin):
            lines.append(f"# not a valid pin: {pin!r}")
        elif name != "benchbook":  # benchbook itself is installed from its clone.
            lines.append(pin + ("  # a build from the project's own package index" if "+" in version else ""))
    return lines
