//! Says what the metrics of a format 1 file mean. That format kept only their names, units and directions.

use crate::units::{Basis, Metric, Role, Statistic};

pub fn declare(bare: &Metric) -> Metric {
    let known = [
        Metric::operations(),
        Metric::bandwidth(),
        Metric::queries(),
        Metric::rate_of("rows/s", "row"),
        Metric::events(),
        Metric::server_share(),
        Metric::wall_time(),
        Metric::cpu_time(),
        Metric::final_sync(),
        Metric::latency("event", Statistic::Mean).with_work("event", Basis::Paced),
    ];
    let part = bare
        .name
        .split_once(' ')
        .into_iter()
        .flat_map(|(part, _)| [Metric::operations().for_part(part), Metric::bandwidth().for_part(part)]);
    let plain = Metric::new(&bare.name, bare.unit, bare.better);
    if bare.name.ends_with(" per operation") {
        return plain.with_role(Role::PerOperation);
    }
    known.into_iter().chain(part).chain(latency(&bare.name)).find(|metric| metric == bare).unwrap_or(plain)
}

fn latency(name: &str) -> Option<Metric> {
    let (operation, statistic) = name.rsplit_once("latency ")?;
    let statistic = match statistic {
        "mean" => Statistic::Mean,
        "max" => Statistic::Max,
        percentile => Statistic::Percentile(percentile.strip_prefix('p')?.parse().ok()?),
    };
    let Some(operation) = operation.strip_suffix(' ') else { return Some(Metric::overall_latency(statistic)) };
    let mut metric = Metric::latency(operation, statistic);
    metric.is_minor |=
        operation.ends_with("completion") && [Statistic::Mean, Statistic::Percentile(95.0)].contains(&statistic);
    Some(metric)
}
