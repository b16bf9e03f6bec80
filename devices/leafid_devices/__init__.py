"""Measures a ladder on another machine. `leafid bench --on` finds each way there as a `leafid.targets` entry point."""
