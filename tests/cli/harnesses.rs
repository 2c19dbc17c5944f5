//! Harnesses that are run benchmark by benchmark.
