"""Speed and memory beside peers. Run a module with `python -m benchmarks.NAME`; docs/benchmarks.md has the figures."""
