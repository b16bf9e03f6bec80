"""The `leafid` command."""
