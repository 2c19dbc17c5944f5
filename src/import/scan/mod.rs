//! Helps readers to find things in output that was meant for people, and has other lines all around it.

mod json;
mod section;
mod span;

pub use json::{damage, documents, located_documents};
pub use section::{Section, sections, sections_by};
pub use span::Span;

pub const MIB: f64 = 1_048_576.0;
