"""Tools for LLM agents, as plain typed Python functions that return text and never raise."""

from shalya.core import Result, ToolError, failed, schema, tool
from shalya.host import Host, LocalHost
from shalya.skills import Registry, Skill, discover, load, skill_index
from shalya.tools import read_only, tools_for

__version__ = "0.1.0"
__all__ = [
    "Host",
    "LocalHost",
    "Registry",
    "Result",
    "Skill",
    "ToolError",
    "discover",
    "failed",
    "load",
    "read_only",
    "schema",
    "skill_index",
    "tool",
    "tools_for",
]
