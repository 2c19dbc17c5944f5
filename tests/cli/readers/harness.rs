//! The readers of the output of programming languages' benchmark harnesses.
