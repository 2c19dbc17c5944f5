//! Keeps credentials out of everything that is saved or shown, since people post their results.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{Keys, Plan, Value};

const HIDDEN: &str = "***";
/// A shorter secret is hidden only where it was recognised: elsewhere it would match ordinary text.
const SHORTEST_TRACKED: usize = 4;

const NAME: &str = r"(?:pass(?:word|wd|phrase)|(?:\b|_|ssh|pg|db)pass|pwd|secret|token|credentials?|auth|(?:api|access|private|secret)[_-]?key|\w[._-]key)";
const WORD: &str = r#"('[^']*'|"[^"]*"|[^\s'",;&]+)"#;

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?i){NAME}(?:$|[._-]|\d)")));

/// In each of these, the first group is the secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        r"://[^/\s:@]*:([^\s]+)@".to_owned(),
        r"\b[\w.-]+:([^\s:@/]+)@[\w\[]".to_owned(),
        r"https?://([^/\s:@]+)@".to_owned(),
        r"(?i)\b(?:bearer|authorization:\s*\w+)\s+([\w.~+/=-]+)".to_owned(),
        format!(r#"(?i){NAME}\d?(?:_\w+)?["']?(?:=|\s=\s|:\s*){WORD}"#),
        format!(r"(?i)--[\w-]*{NAME}\s+{WORD}"),
        format!(r"(?i)\bidentified\s+by\s+{WORD}"),
        format!(r"\b(?:mysql|mariadb)[\w-]*\s(?:[^|;&]*?\s)?-p{WORD}"),
        format!(r"\bsshpass\s+-p\s*{WORD}"),
        format!(r"\b(?:redis|valkey)-[\w-]+\s(?:[^|;&]*?\s)?-a\s+{WORD}"),
        format!(r#"\bcurl\s(?:[^|;&]*?\s)?(?:-u|--user)[\s=]*["']?[^\s:]*:{WORD}"#),
    ]
    .iter()
    .map(|source| pattern(source))
    .collect()
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are fixed, and tested")
}

/// The credentials known to be in play, and the shapes that others take.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    known: BTreeSet<String>,
}

impl Secrets {
    /// Finds the credentials in a plan's keys and in `environment`, so that they are recognised
    /// wherever a command repeats them.
    pub fn of(plan: &Plan, environment: impl Iterator<Item = (String, String)>) -> Self {
        let keys = plan.points.iter().flat_map(|point| &point.keys).flat_map(Keys::iter);
        let texts = keys.filter_map(|(name, value)| match value {
            Value::Text(text) | Value::Path(text) => Some((name.to_owned(), text.clone())),
            _ => None,
        });
        let mut known = BTreeSet::new();
        for (name, text) in texts.chain(environment).collect::<BTreeSet<_>>() {
            let found =
                PATTERNS.iter().filter(|_| may_hold_secret(&text)).flat_map(|pattern| pattern.captures_iter(&text));
            known.extend(found.map(|captures| captures[1].trim_matches(['"', '\'']).to_owned()));
            if names_secret(&name, &text) {
                known.insert(text);
            }
        }
        let is_switch = |text: &str| ["true", "false", "none"].contains(&text.to_lowercase().as_str());
        known
            .retain(|secret| secret.len() >= SHORTEST_TRACKED && !secret.starts_with(['$', '/']) && !is_switch(secret));
        Self { known }
    }

    pub fn scrub(&self, text: &str) -> String {
        // In reverse order a secret comes before any other that is its prefix.
        let text = self.known.iter().rev().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        if !may_hold_secret(&text) {
            return text;
        }
        PATTERNS.iter().fold(text, |text, pattern| pattern.replace_all(&text, hide_group).into_owned())
    }

    /// Scrubs the value of a key or a fact, all of it if its name says that it is a credential.
    pub fn scrub_value(&self, name: &str, text: &str) -> String {
        if names_secret(name, text) { HIDDEN.into() } else { self.scrub(text) }
    }

    /// Scrubs `key=value`.
    pub fn scrub_setting(&self, text: &str) -> String {
        text.split_once('=')
            .map_or_else(|| self.scrub(text), |(key, value)| format!("{key}={}", self.scrub_value(key, value)))
    }

    pub fn scrub_facts(&self, facts: BTreeMap<String, String>) -> BTreeMap<String, String> {
        facts.iter().map(|(name, value)| (name.clone(), self.scrub_value(name, value))).collect()
    }

    /// Whether `text` has had something taken out of it.
    pub fn has_hidden(text: &str) -> bool {
        text.contains(HIDDEN)
    }

    fn scrub_keys(&self, keys: &Keys) -> Keys {
        let scrub = |name, value: &Value| match value {
            Value::Text(text) => Value::Text(self.scrub_value(name, text)),
            Value::Path(text) => Value::Path(self.scrub(text)),
            other => other.clone(),
        };
        keys.iter().map(|(name, value)| (name, scrub(name, value))).collect()
    }

    /// The plan as it may be saved and shown.
    pub fn scrub_plan(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        let mut names = BTreeSet::new();
        plan.origin.iter_mut().for_each(|origin| origin.scrub(self));
        for (index, variant) in plan.variants.iter_mut().enumerate() {
            variant.keys = self.scrub_keys(&variant.keys);
            variant.name = self.scrub(&variant.name);
            if !names.insert(variant.name.clone()) {
                variant.name += &format!(" #{}", index + 1);
            }
        }
        for point in &mut plan.points {
            point.label = self.scrub(&point.label);
            for phase in &mut point.phases {
                (phase.name, phase.params) = (self.scrub(&phase.name), self.scrub_facts(phase.params.clone()));
            }
            point.keys = point.keys.iter().map(|keys| self.scrub_keys(keys)).collect();
        }
        plan
    }
}

/// Whether a variable of this name holds a credential. `PWD` and `SSH_AUTH_SOCK` hold paths.
fn names_secret(name: &str, value: &str) -> bool {
    // Switches such as the sysctl `net.sctp.auth_enable` hold a digit or two.
    let is_switch = value.len() <= 2 && value.parse::<i8>().is_ok();
    // The sysctls that any user may read are not secrets, and there are a thousand of them to check.
    let is_number = name.starts_with("sysctl.") && value.parse::<i64>().is_ok();
    // Servers have variables such as `key_buffer_size` and `foreign_key_checks`.
    let is_plain = value.parse::<i128>().is_ok()
        || crate::units::parse_size(value).is_ok()
        || ["on", "off"].contains(&&*value.to_lowercase());
    let is_number = is_number || name.starts_with("db.") && is_plain && !name.ends_with("password");
    let is_path = || value.starts_with('/') && std::path::Path::new(value).exists();
    !(is_switch || is_number) && SECRET_NAME.is_match(name) && !is_path()
}

/// Every pattern needs one of these. Most of a snapshot is numbers, and need not be searched.
fn may_hold_secret(text: &str) -> bool {
    text.contains(char::is_alphabetic) && text.contains([':', '=', ' ', '\t', '\n'])
}

fn hide_group(captures: &Captures) -> String {
    let (Some(all), Some(secret)) = (captures.get(0), captures.get(1)) else {
        return HIDDEN.into();
    };
    let text = all.as_str();
    // MySQL says whether a password was used.
    if ["YES)", "NO)"].iter().any(|answer| secret.as_str().starts_with(answer)) && text.starts_with("password: ") {
        return text.into();
    }
    format!("{}{HIDDEN}{}", &text[..secret.start() - all.start()], &text[secret.end() - all.start()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_and_the_rest_is_kept() {
        for (text, expected) in [
            ("psql postgres://me:h@nter2@db/x", "psql postgres://me:***@db/x"),
            ("git clone https://abc123@example.com/x", "git clone https://***@example.com/x"),
            ("denied (using password: YES)", "denied (using password: YES)"),
            ("PGPASSWORD='a b' psql", "PGPASSWORD=*** psql"),
            ("sysbench --mysql-password=x1 run", "sysbench --mysql-password=*** run"),
            ("tool --api-key k1 go", "tool --api-key *** go"),
            ("mysql -u root -px1 -e 'select 1'", "mysql -u root -p*** -e 'select 1'"),
            ("curl -u me:x1 localhost", "curl -u me:*** localhost"),
            ("curl -H 'Authorization: Bearer x1' u", "curl -H 'Authorization: Bearer ***' u"),
            ("rw,username=me,password=x1,vers=3", "rw,username=me,password=***,vers=3"),
            ("ro rd.luks.key=x1 netroot=iscsi:me:x2@host", "ro rd.luks.key=*** netroot=iscsi:me:***@host"),
            ("AWS_SECRET_ACCESS_KEY=x1 aws", "AWS_SECRET_ACCESS_KEY=*** aws"),
        ] {
            assert_eq!(Secrets::default().scrub(text), expected);
        }
    }

    #[test]
    fn facts_that_only_look_like_credentials_are_untouched() {
        for (name, value) in [
            ("mitigation.spec_store_bypass", "Vulnerable"),
            ("command line", "spec_store_bypass_disable=off iommu.passthrough=1"),
            ("sysctl.kernel.keys.maxkeys", "200"),
            ("db.key_buffer_size", "134217728"),
        ] {
            assert_eq!(Secrets::default().scrub_value(name, value), value);
        }
        assert_eq!(Secrets::default().scrub_value("env.DB_PASS", "x1"), "***");
    }

    #[test]
    fn ordinary_commands_are_untouched() {
        for text in
            ["mkdir -p x && cp -pr a b", "sort --key=2 /etc/passwd", "curl http://localhost:80/a", "psql -p 5432"]
        {
            assert_eq!(Secrets::default().scrub(text), text);
        }
    }
}
