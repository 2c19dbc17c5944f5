//! Finds the result that each series of reports belongs to. Some tools report on standard error and print results on
//! standard output, so the series may stand each before its result, or all together.

use anyhow::{Result, anyhow};

/// Given the line numbers at which the series start and the results stand, returns each series' result, by its index.
pub fn pair(series: &[usize], results: &[usize]) -> Vec<Result<usize>> {
    if series.len() == results.len() {
        return (0..series.len()).map(Ok).collect();
    }
    let next = Vec::from_iter(series.iter().map(|line| results.partition_point(|result| result < line)));
    let paired = |alike: &[usize]| match alike {
        [only] if *only < results.len() => vec![Ok(*only)],
        _ => alike.iter().map(|_| Err(anyhow!("they cannot be tied to one result"))).collect(),
    };
    next.chunk_by(|one, other| one == other).flat_map(paired).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_paired_in_order_or_by_place_and_never_by_guess() {
        let paired = |series, results| Vec::from_iter(pair(series, results).into_iter().map(Result::ok));
        assert_eq!(paired(&[1, 5], &[10, 20]), [Some(0), Some(1)]);
        assert_eq!(paired(&[15, 35], &[10, 20, 30]), [Some(1), None]);
        assert_eq!(paired(&[1, 5], &[10, 20, 30]), [None, None]);
    }
}
