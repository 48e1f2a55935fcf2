"""A command's result, and the folder that keeps it."""

from wsn_agents.files.results.result import Result, load, save, summary_json

__all__ = ["Result", "load", "save", "summary_json"]
