"""Harbor, which runs agents on benchmarks."""
