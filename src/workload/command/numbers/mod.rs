//! The numbers that a command prints, and that no reader knows.

use crate::plan::{Family, Key};

pub const HIGHER: Key<Family> =
    Key::family("higher.NAME", "A pattern whose first group is a number in the output, of which more is better");
pub const LOWER: Key<Family> = Key::family("lower.NAME", "The same for a number of which less is better");
