"""Times gpuclust beside its peers. Run `python -m benchmarks --help`; docs/benchmarks.md has the method."""
