"""Finds the binary for a task's container, from what the option `binary` names.

A tarball is unpacked here and not in the container, whose image may have no `tar`.
"""

import shutil
import tarfile
from pathlib import Path, PurePosixPath


def checked_source(source: Path | None) -> Path:
    if source is None:
        raise ValueError("name Backstay's build, as with --agent-kwarg binary=target/dist")
    source = source.expanduser()
    if not source.exists():
        raise ValueError(f"there is no build of Backstay at {source}; `make dist` makes one")
    return source


def binary_for(machine: str, source: Path, scratch: Path) -> Path:
    """`machine` is what `uname -m` prints in the container. The result may lie in `scratch`."""
    if source.is_dir():
        source = tarball_for(machine, source)
    return unpack(source, scratch / "backstay") if source.name.endswith(".tar.gz") else source


def tarball_for(machine: str, folder: Path) -> Path:
    pattern = f"backstay-*-{machine}-unknown-linux-*.tar.gz"
    found = sorted(folder.glob(pattern))
    # A guess between two versions could credit one with the other's score.
    if len(found) != 1:
        raise ValueError(
            f"{folder} must hold one {pattern}, and holds {len(found)}; name the tarball itself"
        )
    return found[0]


def unpack(tarball: Path, target: Path) -> Path:
    with tarfile.open(tarball) as archive:
        for member in archive:
            is_binary = PurePosixPath(member.name).parts[1:] == ("bin", "backstay")
            if is_binary and (content := archive.extractfile(member)):
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                return target
    raise ValueError(f"{tarball} holds no NAME/bin/backstay; use a tarball of `make dist`")
