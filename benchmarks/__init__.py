"""The commands behind the figures in docs/results.md. Each is run as `python -m benchmarks.NAME DATA WORK`."""
