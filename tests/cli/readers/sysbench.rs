//! The reader of sysbench's output.
