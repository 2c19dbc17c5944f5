//! Finds where each statement ends. The semicolons in the body of a routine or a trigger do not end it.

use super::token::{Token, TokenKind, tokens};
use crate::database::Dialect;

const ROUTINES: &[&str] = &["procedure", "function", "trigger", "event"];

/// Whether the statement that `code` starts with can hold other statements.
fn is_compound(code: &[Token], dialect: Dialect) -> bool {
    let is_mysql = dialect == Dialect::Mysql;
    match code {
        [first, rest @ ..] if first.is_any(&["create", "alter"]) => {
            let is_kind = |token: &&Token| token.is_any(ROUTINES) || token.is_any(&["table", "view", "index", ";"]);
            rest.iter().find(is_kind).is_some_and(|kind| kind.is_any(ROUTINES))
        }
        // MariaDB runs compound statements outside a routine too.
        [first, second, ..] if is_mysql && first.is("begin") => second.is("not"),
        [first, ..] => is_mysql && first.is_any(&["if", "case", "loop", "while", "repeat", "for"]),
        [] => false,
    }
}

/// The commas between the brackets that `code` starts with.
fn commas(code: &[Token]) -> usize {
    let mut depth = 0;
    let mut count = 0;
    for token in code {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth <= 0 {
            break;
        }
        count += usize::from(depth == 1 && token.is(","));
    }
    count
}

/// Whether `word` opens a block. Most of these words are also names of functions or of columns.
fn opens(word: &Token, after: &[Token], dialect: Dialect) -> bool {
    let is_at = |index: usize, word: &str| after.get(index).is_some_and(|token| token.is(word));
    match word.text.to_lowercase().as_str() {
        "case" => true,
        "begin" if dialect == Dialect::Postgres => is_at(0, "atomic"),
        "begin" => after.first().is_some_and(|next| {
            next.name().is_some() && !next.is_any(&["from", "into", "as", "and", "or", "is", "on", "then"])
        }),
        _ if dialect != Dialect::Mysql => false,
        "if" => {
            let skipped = usize::from(is_at(0, "not"));
            let is_about_an_object = is_at(skipped, "exists") && !is_at(skipped + 1, "(");
            !is_about_an_object && commas(after) != 2
        }
        "repeat" => !is_at(0, "("),
        "for" => is_at(1, "in"),
        "loop" | "while" => true,
        _ => false,
    }
}

/// How many tokens of `code` its first statement has, without its delimiter.
fn length(code: &[Token], dialect: Dialect) -> usize {
    let is_compound = is_compound(code, dialect);
    let mut open: Vec<Token> = Vec::new();
    for (at, token) in code.iter().enumerate() {
        let after = &code[at + 1..];
        let follows = |words: &[&str]| at > 0 && code[at - 1].is_any(words);
        let is_within = |words: &[&str]| open.last().is_some_and(|opener| opener.is_any(words));
        if token.kind == TokenKind::Delimiter && (open.is_empty() || !token.is(";")) {
            return at;
        } else if token.is("(") {
            open.push(*token);
        } else if token.is(")") {
            if let Some(bracket) = open.iter().rposition(|opener| opener.is("(")) {
                open.truncate(bracket);
            }
        } else if !is_compound || is_within(&["("]) || follows(&[".", "@"]) {
            continue;
        } else if token.is("end") {
            let ends_repeat = after.first().is_some_and(|next| next.is("repeat"));
            if is_within(&["case"]) || follows(&[";", "begin", "atomic"]) || ends_repeat {
                open.pop();
            }
        } else if !follows(&["end"]) && opens(token, after, dialect) {
            open.push(*token);
        }
    }
    code.len()
}

pub fn statements(text: &str, dialect: Dialect) -> Vec<String> {
    let all = tokens(text, dialect);
    let (places, code): (Vec<usize>, Vec<Token>) =
        all.iter().copied().enumerate().filter(|(_, token)| token.is_code()).unzip();
    let mut statements = Vec::new();
    let mut start = 0;
    while start < code.len() {
        let end = start + length(&code[start..], dialect);
        if end > start {
            // A comment ahead of a statement may be a hint.
            let from = start.checked_sub(1).map_or(0, |delimiter| places[delimiter] + 1);
            let own = &all[from..places.get(end).copied().unwrap_or(all.len())];
            let sent = own.iter().filter(|token| token.kind != TokenKind::Remark).map(|token| token.text);
            statements.push(sent.collect::<String>().trim().to_owned());
        }
        start = end + 1;
    }
    statements
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MYSQL: &[&str] = &[
        r#"SELECT 'it\'s; fine', "a\";", `b;`, 5--1"#,
        "BEGIN",
        "CREATE TABLE event (begin INT, end INT)",
        "DROP PROCEDURE IF EXISTS p",
        "/*!40101 SET @a = 1 */",
        "CREATE PROCEDURE IF NOT EXISTS p(n INT) BEGIN SELECT begin, end FROM event; SELECT REPEAT('a', n); END",
        "CREATE DEFINER = CURRENT_USER() FUNCTION f(n INT) RETURNS INT RETURN IF(n, 1, CASE WHEN n THEN 2 END)",
        "CREATE PROCEDURE p() a: BEGIN DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END; b: LOOP LEAVE b; END LOOP b; \
         REPEAT SET @end = 1; UNTIL 1 END REPEAT; WHILE 0 DO CASE 1 WHEN 1 THEN DO 1; END CASE; END WHILE; END a",
        "CREATE TRIGGER t BEFORE INSERT ON event FOR EACH ROW IF (NEW.end > 1) THEN SET NEW.begin = 1; END IF",
        "BEGIN NOT ATOMIC IF NOT EXISTS (SELECT 1) THEN DO 1; END IF; FOR i IN 1..2 DO DO i; END FOR; END",
    ];
    const POSTGRES: &[&str] = &[
        r"SELECT 'a\', E'it\'s; fine', a$b$c, 1 # 2 /* one /* two; */ three; */",
        "BEGIN",
        "END",
        "CREATE FUNCTION f(int) RETURNS text AS $fn$ BEGIN RETURN $$;$$; END $fn$ LANGUAGE plpgsql",
        "CREATE FUNCTION g(begin int) RETURNS int BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN $1 END; END",
        "CREATE RULE r AS ON INSERT TO t DO ALSO (NOTIFY a; NOTIFY b)",
    ];
    const SQLITE: &[&str] = &[
        r"SELECT 'a\', 'it''s;', [b;]",
        "BEGIN IMMEDIATE",
        "CREATE TRIGGER IF NOT EXISTS t AFTER INSERT ON a BEGIN UPDATE b SET n = CASE n WHEN 1 THEN 2 END; SELECT 1; END",
    ];

    #[test]
    fn a_script_for_mysqls_client_may_change_the_delimiter() {
        let script = "DO 1; # it's\nDELIMITER $$\nCREATE PROCEDURE p() BEGIN DO 2; END$$\nDO 3$$\ndelimiter ;\nDO 4;";
        assert_eq!(
            statements(script, Dialect::Mysql),
            ["DO 1", "CREATE PROCEDURE p() BEGIN DO 2; END", "DO 3", "DO 4"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn statements_come_apart_as_they_were_joined(
            picks in prop::collection::vec(0..100usize, 1..6),
            joint in prop::sample::select(vec![";", " ;\r\n", ";;", "; -- it's; so\n"]),
        ) {
            for (dialect, all) in [(Dialect::Mysql, MYSQL), (Dialect::Postgres, POSTGRES), (Dialect::Sqlite, SQLITE)] {
                let picked: Vec<&str> = picks.iter().map(|pick| all[pick % all.len()]).collect();
                prop_assert_eq!(statements(&(picked.join(joint) + "; /* end */"), dialect), picked);
            }
        }
    }
}
