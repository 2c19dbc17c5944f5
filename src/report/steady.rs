//! What a report says of each variant's steady state.

use super::why::title;
use crate::analysis::{Cell, Comparison, Unsteady, UnsteadyCause};
use crate::record::{Record, Steadiness};
use crate::units::rough_size;

/// A line that is about more cells than this gives their number, and not their names.
const MOST_NAMED: usize = 3;

/// What showed that a variant was steady.
#[derive(Clone, Copy, PartialEq)]
enum SteadyBy<'a> {
    Stated(&'a str),
    Flat,
    NotFalling,
}

/// The evidence for a variant that is not unsteady, and the bytes that it wrote if its shape is the evidence.
fn evidence<'a>(cell: &Cell<'a>, variant: usize) -> Option<(SteadyBy<'a>, f64)> {
    let trials = || cell.counted(variant).steadiness.iter().map(|(_, steadiness)| steadiness);
    let written = trials().filter_map(|steadiness| match steadiness {
        Steadiness::ByShape { bytes_written } => *bytes_written,
        _ => None,
    });
    let evidence = match trials().next_back()? {
        Steadiness::Proved { proof, .. } => SteadyBy::Stated(proof),
        Steadiness::Pending(_) => return None,
        Steadiness::ByShape { .. } if !cell.could_show_fall(variant) => return None,
        Steadiness::ByShape { .. } if cell.is_uneven(variant) => SteadyBy::NotFalling,
        Steadiness::ByShape { .. } => SteadyBy::Flat,
    };
    Some((evidence, written.sum()))
}

fn spell(evidence: SteadyBy, bytes: f64) -> String {
    let shape = match evidence {
        SteadyBy::Stated(proof) => return proof.into(),
        SteadyBy::Flat => "the timeline was flat",
        SteadyBy::NotFalling => "the rate was uneven, but did not clearly fall",
    };
    if bytes > 0.0 {
        format!("{shape}, with {} written to the device over the run", rough_size(bytes))
    } else {
        shape.into()
    }
}

/// How a variant that is not unsteady was shown to be steady. Work that was not meant to be steady has no proof.
pub fn proof(cell: &Cell, variant: usize) -> Option<String> {
    evidence(cell, variant).map(|(evidence, bytes)| spell(evidence, bytes))
}

/// Every valid variant of every cell.
fn sides(record: &Record) -> impl Iterator<Item = (Cell<'_>, usize)> {
    let all = Cell::all(record).flat_map(|cell| (0..record.plan.variants.len()).map(move |variant| (cell, variant)));
    all.filter(|(cell, variant)| cell.recorded().variants[*variant].faults.is_empty())
}

/// Gathers the values that have the same key, in the order in which the keys first come.
fn gathered<K: PartialEq, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

/// The words that say which cells a line is about. A line about every cell has none.
fn place<'a>(record: &Record, cells: impl Iterator<Item = Cell<'a>>) -> String {
    let mut titles: Vec<String> = cells.map(|cell| title(&cell)).collect();
    titles.dedup();
    match titles.len() {
        all if all == record.plan.cells() => String::new(),
        few if few <= MOST_NAMED => format!("{}: ", titles.join(", ")),
        many => format!("{} and {} others: ", titles[0], many - 1),
    }
}

/// A line for each proof. A proof that holds for every variant of a cell names none of them.
fn proofs(record: &Record) -> Vec<String> {
    let steady = sides(record).filter(|(cell, variant)| cell.unsteady(*variant).is_none());
    let proved: Vec<_> =
        steady.filter_map(|(cell, variant)| Some((cell, variant, evidence(&cell, variant)?))).collect();
    let of_cells = proved.chunk_by(|(a, ..), (b, ..)| a.index == b.index && a.planned() == b.planned());
    let keyed = of_cells.flat_map(|own| {
        let is_shared = own.len() == record.plan.variants.len() && own.iter().all(|(.., (one, _))| *one == own[0].2.0);
        own.iter().map(move |&(cell, variant, (evidence, bytes))| {
            (((!is_shared).then_some(variant), evidence), (cell, bytes))
        })
    });
    let lines = gathered(keyed).into_iter().map(|((variant, evidence), cells)| {
        let name = variant.map(|variant| format!("{}: ", record.plan.variants[variant].name)).unwrap_or_default();
        let proof = spell(evidence, cells.iter().map(|(_, bytes)| bytes).sum());
        format!("{}{name}{proof}", place(record, cells.iter().map(|(cell, _)| *cell)))
    });
    lines.collect()
}

/// What it meant for a cell's verdicts that a variant was not steady.
#[derive(Clone, Copy, PartialEq)]
enum Consequence {
    Awaited,
    /// A verdict stands, since the worst that the deferred work could cost is bounded and would not overturn it.
    Covered,
    /// A verdict stands, since the variant is the worse side already.
    AlreadyWorse,
    AlreadyBetter,
    NoVerdict,
}

fn consequence(cell: Cell, variant: usize, unsteady: &Unsteady) -> Consequence {
    let own: Vec<Comparison> = cell.judged().filter(|own| [own.baseline, own.candidate].contains(&variant)).collect();
    match own.iter().any(Comparison::differs) {
        _ if own.iter().any(|own| own.awaits_steady_state) => Consequence::Awaited,
        true if !unsteady.loss.is_finite() => Consequence::AlreadyWorse,
        true if !unsteady.gain.is_finite() => Consequence::AlreadyBetter,
        true => Consequence::Covered,
        false => Consequence::NoVerdict,
    }
}

/// A line for each thing that has not happened to a variant, either where a verdict waits for it or where none does.
/// The line tells of the cell that is furthest from steady, since what is enough for that cell is enough for all.
fn unsteady_lines(record: &Record, is_awaited: bool) -> Vec<String> {
    let keyed = sides(record).filter_map(|(cell, variant)| {
        let unsteady = cell.unsteady_in(variant, cell.primary())?;
        let (event, distance) = match &unsteady.cause {
            UnsteadyCause::Deferred { event, cycle, .. } => (Some(event.clone()), cycle.unwrap_or(0.0)),
            UnsteadyCause::Changing(share) => (None, (1.0 - share).abs()),
        };
        Some(((variant, event, consequence(cell, variant, &unsteady)), (cell, unsteady, distance)))
    });
    let wanted = keyed.filter(|((.., consequence), _)| (*consequence == Consequence::Awaited) == is_awaited);
    let lines = gathered(wanted).into_iter().filter_map(|((variant, _, consequence), cells)| {
        let (furthest, unsteady, _) = cells.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
        let place = place(record, cells.iter().map(|(cell, ..)| *cell));
        let ending = match consequence {
            Consequence::Covered => ". The interval covers the worst that its deferred work could cost",
            Consequence::AlreadyWorse => ". It is the worse side already, so the difference can only grow",
            Consequence::AlreadyBetter => ". It is the better side already, so the difference can only grow",
            Consequence::Awaited | Consequence::NoVerdict => "",
        };
        Some(format!("{place}{}{ending}", furthest.explain_unsteady(variant, unsteady)))
    });
    lines.collect()
}

/// What has not yet happened in the cells whose verdicts wait for it.
pub fn awaited(record: &Record) -> Vec<String> {
    unsteady_lines(record, true)
}

/// How steady the variants were, apart from what [`awaited`] says.
pub fn notes(record: &Record) -> Vec<String> {
    [unsteady_lines(record, false), proofs(record)].concat()
}
