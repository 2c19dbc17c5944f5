//! Finds what a user may have meant by a name that does not exist.

/// The end of a message about a wrong name: the nearest valid one, and the list if it is short.
pub fn suggest(wrong: &str, valid: &[&str]) -> String {
    let wrong: String = wrong.to_lowercase().chars().take(64).collect();
    let likeness = |name: &str| {
        // `sysclt.vm.x` is to be matched with `sysctl.NAME`.
        let (wrong, name) = match (wrong.split_once('.'), name.split_once('.')) {
            (Some((wrong, _)), Some((family, "NAME" | "PATH"))) => (wrong, family),
            _ => (wrong.as_str(), name),
        };
        let is_slip = strsim::damerau_levenshtein(wrong, name) <= name.len().div_ceil(4);
        let is_part = name.len() > 2 && wrong.contains(name);
        strsim::jaro_winkler(wrong, name) + f64::from(2 * u8::from(is_slip) + u8::from(is_part))
    };
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if valid.len() > 20 => format!("; the nearest is `{nearest}`"),
        Some(nearest) => format!("; the nearest is `{nearest}` (of {})", valid.join(", ")),
        None => String::new(),
    }
}
