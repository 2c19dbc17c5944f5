//! The readers of the benchmarks of the scheduler, memory and filesystems.
