"""Speed and memory of sepset beside its peers. Run `python -m benchmarks --help`."""
