"""Finds the file of a user's protocol, without importing anything."""

from pathlib import Path


def locate(name: str, folders: list[Path]) -> str:
    """Turn `module:Class` into `/path/module.py:Class` where one of the folders holds that module."""
    source, _, class_name = name.rpartition(":")
    relative = source if source.endswith(".py") else source.replace(".", "/") + ".py"
    for folder in folders:
        if source and (folder / relative).is_file():
            return f"{(folder / relative).resolve()}:{class_name}"
    return name
