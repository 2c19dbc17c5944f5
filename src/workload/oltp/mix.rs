//! The user's own transactions: reading them from their keys, dealing them out by weight, and proving their shares.

use anyhow::{Context, Result, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::fill;
use super::keys::{FILL, ROWS, SCHEMA, SQL, TESTS, TRANSACTION, URL, WEIGHT, dialect, own_sql};
use super::script::{EVENT, Script, Sequence, Transaction};
use super::sql::{self, ParamScope, SYSBENCH_TABLE};
use super::step::StepEffect;
use crate::database::Dialect;
use crate::plan::{Conflict, Keys};

const MOST_TRANSACTIONS: usize = 64;
const LARGEST_WEIGHT: u64 = 10_000;
/// A mix is proved if no transaction's share of the events is further than this from its share of the weights.
const TOLERANCE: f64 = 0.02;

fn weight(keys: &Keys, name: &str) -> Result<u64> {
    let weight = keys.member(WEIGHT, name).map_or(Some(1), |text| text.trim().parse().ok());
    weight
        .filter(|weight| *weight <= LARGEST_WEIGHT)
        .with_context(|| format!("a weight is a whole number from 0 to {LARGEST_WEIGHT}"))
}

/// The script of `sql`, or of every `sql.NAME` whose weight is not 0.
pub fn script(keys: &Keys) -> Result<Script> {
    let dialect = dialect(keys)?;
    let mut scope = ParamScope::new(fill::tables(keys));
    let mut script = Script { transactions: Vec::new(), ..Script::of_steps(Vec::new(), keys.number(ROWS)) };
    script.calls_a_writer = sql::calls_a_writer(&own_sql(keys), keys.text(SCHEMA), dialect);
    for (name, text) in keys.given_text(SQL).map(|text| ("", text)).into_iter().chain(keys.family(TRANSACTION)) {
        let weight = weight(keys, name)?;
        if weight == 0 {
            continue;
        }
        let mut steps = sql::parse(text, dialect, &mut scope)?;
        let writes = script.calls_a_writer || steps.iter().any(|step| matches!(step.effect, StepEffect::Change { .. }));
        // A plain BEGIN would take SQLite's write lock, if any other transaction of the mix writes.
        if dialect == Dialect::Sqlite && !writes {
            let begins = steps.iter_mut().filter(|step| step.sql.eq_ignore_ascii_case("BEGIN"));
            begins.for_each(|step| step.sql = "BEGIN DEFERRED".into());
        }
        let first = script.steps.len();
        script.steps.extend(steps);
        script.transactions.push(Transaction { name: name.into(), weight, steps: first..script.steps.len() });
    }
    script.sequences = scope.loaded().map(Sequence::after).collect();
    Ok(script)
}

/// Each key that holds the user's own statements, with those statements.
pub fn statements(keys: &Keys) -> Vec<(String, String)> {
    let plain = [SCHEMA, SQL].into_iter().filter_map(|key| Some((key.name().into(), keys.given_text(key)?.into())));
    let named = keys.family(TRANSACTION).map(|(name, text)| (TRANSACTION.member(name), text.into()));
    let fills =
        keys.family(FILL).filter_map(|(table, text)| Some((FILL.member(table), fill::check(keys, table, text).ok()?)));
    plain.chain(named).chain(fills).collect()
}

/// Checks `schema`, `sql` and the families `sql.NAME`, `weight.NAME` and `fill.TABLE`.
pub fn check(keys: &Keys, dialect: Dialect) -> Result<(), Conflict> {
    let at = |key: &str, result: Result<()>| {
        result.map_err(|error| Conflict { key: key.into(), problem: format!("{key}: {error:#}") })
    };
    for (table, text) in keys.family(FILL) {
        at(&FILL.member(table), fill::check(keys, table, text).map(drop))?;
    }
    for (key, text) in statements(keys) {
        at(&key, sql::check(&text, dialect, keys.has(URL)))?;
    }
    for (name, _) in keys.family(WEIGHT) {
        let key = WEIGHT.member(name);
        let has_transaction = keys.member(TRANSACTION, name).is_some();
        Conflict::named_unless(has_transaction, &key, format!("there is no sql.{name} for this weight"))?;
        at(&key, weight(keys, name).map(drop))?;
    }
    let parse = |text: &str| {
        let mut scope = ParamScope::new(fill::tables(keys));
        sql::parse(text, dialect, &mut scope)?;
        ensure!(
            !scope.has_sequence(SYSBENCH_TABLE) || !keys.list(TESTS).contains(&"insert".into()),
            "the test insert would use up the ids of {{next:{SYSBENCH_TABLE}}}; leave it out of tests"
        );
        Ok(())
    };
    at(SQL.name(), keys.given_text(SQL).map_or(Ok(()), parse))?;
    let has_weight = keys.family(TRANSACTION).any(|(name, _)| weight(keys, name).is_ok_and(|weight| weight > 0));
    for (index, (name, text)) in keys.family(TRANSACTION).enumerate() {
        let key = TRANSACTION.member(name);
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let rules = [
            (!keys.has(SQL), "give either sql or sql.NAME; name each transaction of a mix".into()),
            (is_plain, "a transaction's name is made of letters, digits, _ and -".into()),
            (name != EVENT, format!("`{EVENT}` stands for all transactions together; choose another name")),
            (index < MOST_TRANSACTIONS, format!("a mix has a limit of {MOST_TRANSACTIONS} transactions")),
            (has_weight, "every transaction has a weight of 0".into()),
            (keys.list(TESTS).contains(&"mix".into()), "the keys sql.NAME and the test mix go together".into()),
        ];
        rules.into_iter().try_for_each(|(holds, problem): (_, String)| Conflict::named_unless(holds, &key, problem))?;
        at(&key, parse(text))?;
    }
    let is_complete = has_weight || !keys.list(TESTS).contains(&"mix".into());
    Conflict::unless(is_complete, TESTS, "the test mix needs transactions, each in a key sql.NAME")
}

/// Refuses variants whose mixes have different transactions. Their statements may differ.
pub fn check_alike(variants: &[Keys]) -> Result<()> {
    for (name, _) in variants.iter().flat_map(|keys| keys.family(TRANSACTION)) {
        ensure!(
            variants.iter().all(|keys| keys.member(TRANSACTION, name).is_some()),
            "only some variants have sql.{name}, and all must run the same mix; give it to every variant"
        );
    }
    Ok(())
}

/// The weights in their lowest terms.
fn cards(transactions: &[Transaction]) -> impl Iterator<Item = u64> {
    fn divisor(one: u64, other: u64) -> u64 {
        if other == 0 { one } else { divisor(other, one % other) }
    }
    let common = transactions.iter().map(|transaction| transaction.weight).fold(0, divisor);
    transactions.iter().map(move |transaction| transaction.weight / common)
}

/// Deals transactions from a shuffled deck. Independent draws would give a trial more or fewer of a rare and slow
/// transaction by chance, and that would be noise in its rate.
pub struct Deck {
    cards: Vec<usize>,
    dealt: usize,
    rng: SmallRng,
}

impl Deck {
    pub fn new(transactions: &[Transaction], seed: u64) -> Self {
        let each = |(index, count)| std::iter::repeat_n(index, count as usize);
        Self {
            cards: cards(transactions).enumerate().flat_map(each).collect(),
            dealt: 0,
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    /// The index of the next transaction.
    pub fn deal(&mut self) -> usize {
        if self.cards.len() == 1 {
            return 0;
        }
        let at = self.dealt;
        let chosen = self.rng.random_range(at..self.cards.len());
        self.cards.swap(at, chosen);
        self.dealt = (at + 1) % self.cards.len();
        self.cards[at]
    }
}

/// Checks how many of each transaction were `done`, from at most so many `decks`. Returns the proof, unless the events
/// were too few to come close to the weights.
pub fn prove(transactions: &[Transaction], done: &[u64], decks: u64) -> Result<Option<String>> {
    let events = done.iter().sum::<u64>() as f64;
    let total: u64 = cards(transactions).sum();
    let mut is_close = true;
    let mut shares = Vec::new();
    for ((transaction, cards), done) in transactions.iter().zip(cards(transactions)).zip(done) {
        let share = cards as f64 / total as f64;
        let error = (*done as f64 - share * events).abs();
        // Only the last pass through each deck can be incomplete.
        ensure!(
            error <= (cards * decks) as f64,
            "the mix was not kept: {} was {done} of {events} events, and its weight asks for {:.1}%",
            transaction.name,
            share * 100.0
        );
        is_close &= *done > 0 && error <= TOLERANCE * events;
        shares.push(format!("{} {}%", transaction.name, (share * 1e4).round() / 100.0));
    }
    Ok(is_close.then(|| format!("the mix was within {} points of {}", TOLERANCE * 100.0, shares.join(", "))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn transactions(weights: &[u64]) -> Vec<Transaction> {
        let each = |(weight, name): (&u64, char)| Transaction { name: name.into(), weight: *weight, steps: 0..0 };
        weights.iter().zip('a'..).map(each).collect()
    }

    #[test]
    fn a_share_is_proved_only_if_it_was_done() {
        let mix = transactions(&[30, 10]);
        assert_eq!(prove(&mix, &[751, 249], 1).unwrap().unwrap(), "the mix was within 2 points of a 75%, b 25%");
        assert_eq!(prove(&mix, &[2, 0], 1).unwrap(), None);
        assert!(prove(&mix, &[740, 260], 2).unwrap_err().to_string().contains("a was 740 of 1000"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_pass_through_a_deck_has_the_weights(weights in prop::collection::vec(1..50u64, 1..6), seed: u64) {
            let mut deck = Deck::new(&transactions(&weights), seed);
            for _ in 0..3 {
                let mut done = vec![0; weights.len()];
                (0..weights.iter().sum()).for_each(|_: u64| done[deck.deal()] += 1);
                prop_assert_eq!(&done, &weights);
            }
        }
    }
}
