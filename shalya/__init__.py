"""Tools for LLM agents, as plain typed Python functions that return text and never raise."""

from typing import TYPE_CHECKING, Any

from shalya.core import Result, ToolError, failed, schema, tool
from shalya.host import BrowserHost, ChromiumHost, Host, LocalHost, SandboxHost
from shalya.skills import Registry, Skill, discover, load, skill_index
from shalya.tools import read_only, tools_for

if TYPE_CHECKING:
    from shalya.toolbox import Toolbox

__version__ = "0.1.0"
__all__ = [
    "BrowserHost",
    "ChromiumHost",
    "Host",
    "LocalHost",
    "Registry",
    "Result",
    "SandboxHost",
    "Skill",
    "ToolError",
    "Toolbox",
    "discover",
    "failed",
    "load",
    "read_only",
    "schema",
    "skill_index",
    "tool",
    "tools_for",
]


def __getattr__(name: str) -> Any:
    if name != "Toolbox":  # imported at first use, as it needs most of the package
        raise AttributeError(f"module 'shalya' has no attribute {name!r}")
    from shalya.toolbox import Toolbox

    return Toolbox
