//! The readers of other tools' output, through `abperf read` and `abperf compare`.

mod fio;
mod sysbench;
