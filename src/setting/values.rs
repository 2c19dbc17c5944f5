//! Tells whether the kernel's spelling of a value means what the user's did.

use crate::units::parse_size;

fn number(word: &str) -> Option<u64> {
    match word {
        "Y" | "y" | "true" => Some(1),
        "N" | "n" | "false" => Some(0),
        _ => match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => word.parse().ok().or_else(|| parse_size(word).ok()),
        },
    }
}

pub fn same_word(asked: &str, found: &str) -> bool {
    match (asked.split_once('='), found.split_once('=')) {
        (Some((name, asked)), Some((own, found))) => name == own && same_word(asked, found),
        _ => asked == found || number(asked).is_some_and(|asked| Some(asked) == number(found)),
    }
}

pub fn same(asked: &str, found: &str) -> bool {
    let (asked, found): (Vec<_>, Vec<_>) = (asked.split_whitespace().collect(), found.split_whitespace().collect());
    asked.len() == found.len() && asked.iter().zip(found).all(|(asked, found)| same_word(asked, found))
}

/// Spells sizes out, since most of the kernel reads `64m` as an error, or as 64.
pub fn for_kernel(asked: &str) -> String {
    let spell = |word: &str| {
        let (name, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
        format!(
            "{name}{}",
            parse_size(value)
                .ok()
                .filter(|_| value.ends_with(char::is_alphabetic))
                .map_or(value.into(), |n| n.to_string())
        )
    };
    asked.split_whitespace().map(spell).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_differ_and_values_do_not() {
        for (asked, found) in
            [("64m", "67108864"), ("1", "Y"), ("0x10", "16"), ("4096  16k", "4096 16384"), ("size=1m", "size=1024k")]
        {
            assert!(same(asked, found), "{asked}");
        }
        for (asked, found) in [("7", "4"), ("1", "1 2"), ("never", "always"), ("a=1", "b=1"), ("-1", "1")] {
            assert!(!same(asked, found), "{asked}");
        }
        assert_eq!(for_kernel("7:0 rbps=1m write back 010"), "7:0 rbps=1048576 write back 010");
    }
}
