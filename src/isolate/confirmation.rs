//! The experiment that tries the suspects both ways, and what its rounds show.

use super::mixture::Mixture;
use crate::bisect::{LITTLE, MUCH, Position, Rounds, TRACE};

/// Confirmed culprits surely leave less than this share of the loss to other keys.
const HALF: f64 = 0.5;

/// The mixtures of the experiment. The good side is the first, and the bad side the last.
pub struct Confirmation {
    pub mixtures: Vec<Mixture>,
    /// The places among them of the good side with all the suspects, and of the bad side without them.
    pub with_all: usize,
    pub undone: usize,
    /// For each suspect, the places of the good side with only it, and with only the others. Either may be invalid.
    pub of_suspects: Vec<[Option<usize>; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shown {
    /// Every suspect has a part of the loss, and together they have most of it.
    Whole,
    /// The bad side is still bad without the suspects.
    LossRemains,
    /// Undoing the suspects mends the bad side, but they do not spoil the good one without another key.
    NeedsPartner,
    /// This suspect makes no difference.
    Innocent(usize),
}

impl Confirmation {
    /// `with_all` and `undone` must be valid. The mixtures for single suspects are left out unless they are `allowed`.
    pub fn new(
        all: Mixture,
        with_all: Mixture,
        undone: Mixture,
        suspects: &[&Mixture],
        allowed: impl Fn(&Mixture) -> bool,
    ) -> Self {
        let needed = suspects.iter().fold(with_all.clone(), |rest, own| &rest - own);
        let singles = Vec::from_iter(
            suspects.iter().map(|own| [&needed | own, &with_all - own].map(|own| Some(own).filter(&allowed))),
        );
        let mut mixtures = vec![Mixture::new()];
        for mixture in singles.iter().flatten().flatten().chain([&with_all, &undone]) {
            if !mixtures.contains(mixture) && *mixture != all {
                mixtures.push(mixture.clone());
            }
        }
        mixtures.push(all);
        let place =
            |mixture: &Mixture| mixtures.iter().position(|own| own == mixture).expect("every mixture was added");
        let of_suspects = singles.iter().map(|both| both.each_ref().map(|own| own.as_ref().map(place))).collect();
        Self { with_all: place(&with_all), undone: place(&undone), of_suspects, mixtures }
    }

    /// The two stretches in which a suspect can show: from the good side to it alone, and from the others to all.
    fn stretches(&self, suspect: usize) -> [Option<(usize, usize)>; 2] {
        let [alone, others] = self.of_suspects[suspect];
        // With keys that it needs beside it, a suspect is not alone.
        let is_bare = self.of_suspects.len() > 1 || others.is_none_or(|others| others == 0);
        [alone.filter(|_| is_bare).map(|alone| (0, alone)), others.map(|others| (others, self.with_all))]
    }

    pub fn is_guilty(&self, suspect: usize, rounds: &Rounds) -> bool {
        self.stretches(suspect).into_iter().flatten().any(|(from, to)| rounds.has_more(from, to, TRACE))
    }

    /// A suspect's share of the loss by itself, and what it adds to the others.
    pub fn shares_of(&self, suspect: usize, rounds: &Rounds) -> [Option<Position>; 2] {
        self.stretches(suspect).map(|stretch| stretch.and_then(|(from, to)| rounds.between(from, to)))
    }

    /// The share that the suspects bring, and the share that undoing them mends.
    pub fn shares(&self, rounds: &Rounds) -> [Option<Position>; 2] {
        [rounds.between(0, self.with_all), rounds.between(self.undone, self.mixtures.len() - 1)]
    }

    pub fn shown(&self, rounds: &Rounds) -> Option<Shown> {
        let last = self.mixtures.len() - 1;
        let suspects = || 0..self.of_suspects.len();
        let is_innocent = |suspect: &usize| {
            let stretches = self.stretches(*suspect);
            !self.is_guilty(*suspect, rounds)
                && stretches.iter().any(Option::is_some)
                && stretches.into_iter().flatten().all(|(from, to)| rounds.has_less(from, to, LITTLE))
        };
        // The two sure limits lie far apart, so that few rounds settle any case. Between them, the estimate decides.
        let is_over_much = |from, to| rounds.between(from, to).is_some_and(|own| own.share > MUCH);
        let is_much = |from, to| rounds.has_more(from, to, LITTLE) && is_over_much(from, to);
        let is_little = |from, to| rounds.has_less(from, to, HALF) && !is_over_much(from, to);
        let is_mended = is_little(0, self.undone);
        if is_mended && is_little(self.with_all, last) {
            if suspects().all(|suspect| self.is_guilty(suspect, rounds)) {
                Some(Shown::Whole)
            } else {
                suspects().find(is_innocent).map(Shown::Innocent)
            }
        } else if is_much(0, self.undone) {
            // A lone suspect that neither spoils the good side nor mends the bad one was a wrong turn.
            let is_wrong_turn =
                self.of_suspects.len() == 1 && is_innocent(&0) && rounds.has_less(self.undone, last, LITTLE);
            Some(if is_wrong_turn { Shown::Innocent(0) } else { Shown::LossRemains })
        } else {
            (is_mended && is_much(self.with_all, last)).then_some(Shown::NeedsPartner)
        }
    }
}
