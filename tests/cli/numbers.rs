//! Numbers that a command prints.
