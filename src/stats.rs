//! Pure mathematics over slices of numbers.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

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
    Some(Interval {
        centre,
        half_width: critical_t(deviations.len(), alpha)? * error,
        p: 2.0 * student(deviations.len())?.sf((centre / error).abs()),
    })
}

/// The interval of the mean of `values`.
pub fn mean_interval(values: &[f64], alpha: f64) -> Option<Interval> {
    around(values.mean(), values, alpha)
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
    let (base, other) = (positive_mean(baseline)?, positive_mean(candidate)?);
    let deviations: Vec<f64> = baseline.iter().zip(candidate).map(|(x, y)| y / other - x / base).collect();
    around((other / base).ln(), &deviations, alpha)
}

/// Welch's interval of the logarithm of [`ratio`], for two series that were each taken in one stretch.
pub fn log_ratio_interval_of_series(baseline: &[f64], candidate: &[f64], alpha: f64) -> Option<Interval> {
    let errors = [error_of_series(baseline)?, error_of_series(candidate)?];
    let variance = errors[0].0 + errors[1].0;
    let freedom = variance.powi(2) / errors.iter().map(|(variance, freedom)| variance.powi(2) / freedom).sum::<f64>();
    let (centre, student) = (ratio(baseline, candidate)?.ln(), StudentsT::new(0.0, 1.0, freedom).ok()?);
    let error = Some(variance.sqrt()).filter(|error| *error > 1e-12)?;
    Some(Interval {
        centre,
        half_width: student.inverse_cdf(1.0 - alpha / 2.0) * error,
        p: 2.0 * student.sf((centre / error).abs()),
    })
}

/// The variance of the logarithm of a series' mean, and its degrees of freedom.
///
/// Neighbouring values are alike, so they say less than as many independent ones. A long series is
/// cut into a few batches, whose means hold all the slow wandering, and what correlation is left
/// between neighbours is allowed for as in a first-order autoregression.
fn error_of_series(values: &[f64]) -> Option<(f64, f64)> {
    const MOST_BATCHES: usize = 10;
    const HIGHEST_CORRELATION: f64 = 0.75;
    let (mean, count) = (positive_mean(values)?, values.len().min(MOST_BATCHES));
    let batch = |index: usize| values[index * values.len() / count..(index + 1) * values.len() / count].mean();
    let deviations: Vec<f64> = (0..count).map(|index| batch(index) / mean - 1.0).collect();
    let (n, variance) = (count as f64, summarize(&deviations).stddev?.powi(2));
    let lagged = deviations.windows(2).map(|pair| pair[0] * pair[1]).sum::<f64>() / (variance * (n - 1.0));
    // Measured from the sample's own mean, independent values have a correlation of -1/n.
    let correlation =
        if count > 3 && variance > 0.0 { (lagged + 1.0 / n).clamp(0.0, HIGHEST_CORRELATION) } else { 0.0 };
    let inflation =
        1.0 + 2.0 * (1..count).map(|lag| (1.0 - lag as f64 / n) * correlation.powi(lag as i32)).sum::<f64>();
    let independent = n / inflation;
    Some((variance * (n - 1.0) / n / (independent - 1.0), (n - 1.0) / inflation.sqrt()))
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
        /// Ratio, low, high, p, then the baseline's deviation, median and upper limit of the mean.
        expected: [f64; 7],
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
            ];
            found.into_iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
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
