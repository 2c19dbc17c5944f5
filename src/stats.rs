//! Pure mathematics over slices of numbers.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Floating point alone can make a relative difference of this size.
pub const ROUNDING: f64 = 1e-10;

/// The size, mean and spread of a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub n: usize,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
}

pub fn summarize(values: &[f64]) -> Summary {
    Summary {
        n: values.len(),
        mean: (!values.is_empty()).then(|| values.mean()),
        stddev: (values.len() > 1).then(|| values.std_dev()),
    }
}

/// An estimate with Student's t interval around it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub centre: f64,
    pub half_width: f64,
    /// The two-sided probability of a centre this far from zero, were the truth zero.
    pub p: f64,
}

impl Interval {
    /// Values near the limits of floating point can overflow on the way here, and then there is no interval.
    fn of(centre: f64, error: f64, student: StudentsT, alpha: f64) -> Option<Self> {
        (centre.is_finite() && error.is_finite() && error > 0.0).then(|| Self {
            centre,
            half_width: student.inverse_cdf(1.0 - alpha / 2.0) * error,
            p: 2.0 * student.sf((centre / error).abs()),
        })
    }

    /// The interval of a value that was the same every time.
    pub fn point(value: f64) -> Self {
        let centre = if value.abs() < ROUNDING { 0.0 } else { value };
        Self { centre, half_width: 0.0, p: f64::from(centre == 0.0) }
    }

    pub fn is_point(&self) -> bool {
        self.half_width == 0.0
    }

    pub fn low(&self) -> f64 {
        self.centre - self.half_width
    }

    pub fn high(&self) -> f64 {
        self.centre + self.half_width
    }

    pub fn excludes_zero(&self) -> bool {
        self.centre.abs() > self.half_width
    }
}

fn student(samples: usize) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, samples.checked_sub(1)? as f64).ok()
}

/// How many standard errors wide each half of an interval is, if it may miss with chance `alpha`.
pub fn critical_t(samples: usize, alpha: f64) -> Option<f64> {
    Some(student(samples)?.inverse_cdf(1.0 - alpha / 2.0))
}

/// The interval around `centre`, an estimate whose error is that of the mean of `deviations`.
///
/// Readings that do not vary at all were rounded or copied. They say nothing about the noise, so
/// they get no interval.
fn around(centre: f64, deviations: &[f64], alpha: f64) -> Option<Interval> {
    let spread = summarize(deviations).stddev.filter(|spread| spread.is_finite() && *spread > 1e-12)?;
    let error = spread / (deviations.len() as f64).sqrt();
    Interval::of(centre, error, student(deviations.len())?, alpha)
}

/// The interval of the mean of `values`.
pub fn mean_interval(values: &[f64], alpha: f64) -> Option<Interval> {
    around(values.mean(), values, alpha)
}

/// Yuen's interval of the mean of `values` without the share `trim` at each end.
pub fn trimmed_interval(values: &[f64], trim: f64, alpha: f64) -> Option<Interval> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let cut = (values.len() as f64 * trim) as usize;
    let kept = sorted.get(cut..values.len() - cut).filter(|kept| kept.len() > 1)?;
    let winsorised: Vec<f64> = sorted.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1])).collect();
    let all = values.len() as f64;
    let count = kept.len() as f64;
    let centre = kept.mean();
    let error =
        Some((winsorised.variance() * (all - 1.0) / (count * (count - 1.0))).sqrt()).filter(|error| *error > 1e-12)?;
    Interval::of(centre, error, student(kept.len())?, alpha)
}

/// The interval of the logarithm of the mean of `values`, by the delta method.
pub fn log_mean_interval(values: &[f64], alpha: f64) -> Option<Interval> {
    let mean = positive_mean(values)?;
    around(mean.ln(), &values.iter().map(|value| value / mean).collect::<Vec<_>>(), alpha)
}

/// The candidate's mean over the baseline's.
pub fn ratio(baseline: &[f64], candidate: &[f64]) -> Option<f64> {
    Some(summarize(candidate).mean? / positive_mean(baseline)?)
}

/// The interval of the logarithm of [`ratio`] for paired samples, by the delta method.
pub fn log_ratio_interval(baseline: &[f64], candidate: &[f64], alpha: f64) -> Option<Interval> {
    let base = positive_mean(baseline)?;
    let other = positive_mean(candidate)?;
    let deviations: Vec<f64> = baseline.iter().zip(candidate).map(|(x, y)| y / other - x / base).collect();
    around((other / base).ln(), &deviations, alpha)
}

/// Whether there are values, and all are the same.
pub fn is_constant(values: &[f64]) -> bool {
    values.first().is_some_and(|first| values.iter().all(|value| (value - first).abs() <= first.abs() * ROUNDING))
}

fn is_zero(values: &[f64]) -> bool {
    is_constant(values) && values[0] == 0.0
}

/// The ratio of two samples, if it is the same whichever values are taken. Zero against zero has the ratio 1.
pub fn constant_ratio(baseline: &[f64], candidate: &[f64], is_paired: bool) -> Option<f64> {
    if is_zero(baseline) && is_zero(candidate) {
        return Some(1.0);
    }
    let ratio = ratio(baseline, candidate).filter(|ratio| ratio.is_normal() && *ratio > 0.0)?;
    let is_proportional = || baseline.iter().zip(candidate).all(|(x, y)| is_constant(&[x * ratio, *y]));
    (is_constant(baseline) && is_constant(candidate) || is_paired && is_proportional()).then_some(ratio)
}

/// The least and the most that the logarithm of [`ratio`] can be, if just one side is zero throughout. The logarithm is
/// infinite if the other side's mean is surely above zero, and otherwise it may also be nothing.
pub fn log_ratio_bounds_beside_zero(baseline: &[f64], candidate: &[f64], alpha: f64) -> Option<[f64; 2]> {
    let (other, far) = match (is_zero(baseline), is_zero(candidate)) {
        (true, false) => (candidate, f64::INFINITY),
        (false, true) => (baseline, f64::NEG_INFINITY),
        _ => return None,
    };
    positive_mean(other)?;
    let is_sure = is_constant(other) || log_mean_interval(other, alpha)?.half_width < 1.0;
    let near = if is_sure { far } else { 0.0 };
    Some([near.min(far), near.max(far)])
}

/// Welch's interval of the logarithm of [`ratio`], for two series that were each taken in one stretch.
/// `unseen` is the relative standard deviation of a drift that they are too brief to show.
pub fn log_ratio_interval_of_series(baseline: &[f64], candidate: &[f64], unseen: f64, alpha: f64) -> Option<Interval> {
    let parts = [variances_of_series(baseline)?, variances_of_series(candidate)?].concat();
    let seen = Some(parts.iter().map(|(variance, _)| variance).sum::<f64>()).filter(|variance| *variance > 1e-24)?;
    let variance = seen + unseen * unseen;
    // Satterthwaite's rule. The unseen drift is assumed and not estimated, so it costs no freedom.
    let freedom = variance.powi(2) / parts.iter().map(|(variance, freedom)| variance.powi(2) / freedom).sum::<f64>();
    let centre = ratio(baseline, candidate)?.ln();
    Interval::of(centre, variance.sqrt(), StudentsT::new(0.0, 1.0, freedom.min(1e4)).ok()?, alpha)
}

/// The two parts of the variance of the logarithm of a series' mean, each with its degrees of freedom.
///
/// Noise averages out. Drift, which makes neighbouring values alike, does not: it goes on between one
/// series and the next. It shows as more spread among the means of the series' quarters than the
/// differences between neighbours account for. For a random walk, the means of two adjacent stretches
/// differ by twice the variance within them.
fn variances_of_series(values: &[f64]) -> Option<[(f64, f64); 2]> {
    const PARTS: usize = 4;
    let mean = positive_mean(values)?;
    let count = values.len();
    let noise = (summarize(values).stddev? / mean).powi(2) / count as f64;
    let drift = (count >= PARTS).then(|| {
        let quarters = (0..PARTS).map(|part| values[part * count / PARTS..(part + 1) * count / PARTS].mean());
        let between_neighbours = values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0).mean();
        2.0 * (quarters.variance() - between_neighbours * PARTS as f64 / count as f64).max(0.0) / mean.powi(2)
    });
    Some([(noise, count as f64 - 1.0), (drift.unwrap_or(0.0), PARTS as f64 - 1.0)])
}

pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    Some(values.geometric_mean()).filter(|mean| mean.is_normal())
}

fn positive_mean(values: &[f64]) -> Option<f64> {
    Some(values.mean()).filter(|mean| mean.is_finite() && *mean > 0.0)
}

/// The middle value, or the mean of the middle two.
pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(values.len() / 2)? + sorted[(values.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Reference {
        critical: Vec<(usize, f64, f64)>,
        ratios: Vec<Case>,
    }

    #[derive(Deserialize)]
    struct Case {
        baseline: Vec<f64>,
        candidate: Vec<f64>,
        alpha: f64,
        /// Ratio, low, high, p, then the baseline's deviation, median, upper limit of the mean and trimmed mean.
        expected: [f64; 8],
    }

    fn assert_close(found: f64, expected: f64) {
        assert!((found - expected).abs() <= 1e-4 * expected.abs(), "found {found}, expected {expected}");
    }

    #[test]
    fn agrees_with_scipy() {
        let reference: Reference = serde_json::from_str(include_str!("../tests/data/scipy.json")).unwrap();
        assert!(reference.critical.len() > 20 && reference.ratios.len() > 10);
        for (samples, alpha, t) in reference.critical {
            assert_close(critical_t(samples, alpha).unwrap(), t);
        }
        for Case { baseline, candidate, alpha, expected } in reference.ratios {
            let interval = log_ratio_interval(&baseline, &candidate, alpha).unwrap();
            let found = [
                ratio(&baseline, &candidate).unwrap(),
                interval.low().exp(),
                interval.high().exp(),
                interval.p,
                summarize(&baseline).stddev.unwrap(),
                median(&baseline).unwrap(),
                mean_interval(&baseline, alpha).unwrap().high(),
                trimmed_interval(&baseline, 0.2, alpha).unwrap().centre,
            ];
            found.into_iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
        }
    }

    #[test]
    fn series_without_drift_get_welchs_interval() {
        // scipy.stats.ttest_ind of each series over its own mean, the second shifted by log 2, with equal_var=False.
        let interval = log_ratio_interval_of_series(&[9.0, 11.0, 10.0], &[19.0, 21.0, 20.0], 0.0, 0.05).unwrap();
        assert_close(interval.half_width, 0.20777);
        assert_close(interval.p, 1.8854e-03);
    }

    #[test]
    fn series_that_drift_are_seldom_called_different() {
        use rand::{RngExt, SeedableRng};
        let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
        for (memory, count) in [(0.0, 5), (0.0, 100), (0.5, 10), (0.9, 30), (0.99, 100), (1.0, 100)] {
            let mut is_alarm = || {
                let mut state = 0.0;
                let mut next = |_| {
                    state = state * memory + rng.sample::<f64, _>(rand_distr::StandardNormal);
                    1000.0 + state + rng.sample::<f64, _>(rand_distr::StandardNormal)
                };
                let values: Vec<f64> = (0..count * 2).map(&mut next).collect();
                log_ratio_interval_of_series(&values[..count], &values[count..], 0.0, 0.05).unwrap().excludes_zero()
            };
            let alarms = (0..500).filter(|_| is_alarm()).count();
            assert!(alarms <= 50, "{alarms} of 500 with a memory of {memory}");
        }
    }

    #[test]
    fn too_little_information_gives_no_interval() {
        assert_eq!(log_ratio_interval(&[], &[], 0.05), None);
        assert_eq!(log_ratio_interval(&[1.0], &[2.0], 0.05), None);
        assert_eq!(log_ratio_interval(&[0.1; 9], &[0.3; 9], 0.05), None);
        assert_eq!(log_ratio_interval(&[0.0, 0.0], &[1.0, 2.0], 0.05), None);
        assert_eq!(ratio(&[0.0, 0.0], &[1.0, 2.0]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_interval_is_finite_or_absent(powers in prop::collection::vec((-320..=308, -320..=308), 2..7)) {
            let value = |power: i32| format!("1e{power}").parse::<f64>().unwrap();
            let (one, other): (Vec<f64>, Vec<f64>) = powers.into_iter().map(|(a, b)| (value(a), value(b))).unzip();
            for interval in [
                log_ratio_interval(&one, &other, 0.05),
                log_ratio_interval_of_series(&one, &other, 0.0, 0.05),
                trimmed_interval(&one, 0.2, 0.05),
            ] {
                prop_assert!(interval.is_none_or(|own| own.low().is_finite() && (0.0..=1.0).contains(&own.p)));
            }
        }

        #[test]
        fn swapping_the_sides_inverts_and_scaling_shifts(
            pairs in prop::collection::vec((1e-3..1e3f64, 1e-3..1e3f64), 3..40),
            scale in 1e-9..1e9f64,
        ) {
            let (x, y): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
            let forward = log_ratio_interval(&x, &y, 0.05).unwrap();
            let backward = log_ratio_interval(&y, &x, 0.05).unwrap();
            prop_assert!((forward.low() + backward.high()).abs() < 1e-9);
            prop_assert_eq!(forward.excludes_zero(), forward.p < 0.05);

            let scaled: Vec<f64> = y.iter().map(|value| value * scale).collect();
            let shifted = log_ratio_interval(&x, &scaled, 0.05).unwrap();
            prop_assert!((shifted.high() - forward.high() - scale.ln()).abs() < 1e-9);
        }
    }
}
