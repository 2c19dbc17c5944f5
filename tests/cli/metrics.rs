//! Verdicts and gates on any metric.
