"""What a harness adds to a model, in tokens billed and in waiting. docs/benchmarks.md has the method."""
