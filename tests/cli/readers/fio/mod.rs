//! The reader of fio's output.

pub mod found;
mod json;
mod matrix;
mod normal;
mod terse;
