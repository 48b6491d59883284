"""The former name of `sample_mcp_server`, by which `test_schema_limits` imports it."""

from sample_mcp_server import entry as entry
