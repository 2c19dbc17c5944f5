//! What `abperf watch` prints: tables, nicstat's forms, or JSON lines.

mod json;
mod nicstat;
mod span;
mod tables;

pub use self::json::json_lines;
pub use self::nicstat::{NicstatForm, NicstatPrinter};
pub use self::span::{SampleSpan, SpanKind};
pub use self::tables::TablePrinter;
