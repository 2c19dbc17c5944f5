//! The reader of fio's output.
