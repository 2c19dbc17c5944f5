//! A metric as it is saved.

use serde::{Deserialize, Serialize};

use crate::units::{Basis, Direction, Metric, Role, Statistic, Unit, UnitOfWork};

#[derive(Serialize, Deserialize)]
pub struct SavedMetric {
    pub name: String,
    /// The unit's symbol, which is empty for a plain number.
    pub unit: String,
    pub better: SavedDirection,
    pub meaning: SavedMeaning,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SavedDirection {
    Higher,
    Lower,
}

/// What a metric declares besides its name, unit and direction.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedMeaning {
    pub work: Option<SavedWork>,
    pub exact: bool,
    pub role: Option<SavedRole>,
    pub part_of: Option<String>,
    pub minor: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedWork {
    pub noun: String,
    pub basis: SavedBasis,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SavedBasis {
    Rate {
        size: f64,
    },
    Duration,
    #[serde(rename = "self_timed")]
    SelfTimed,
    Paced,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedRole {
    Throughput,
    EventRate,
    WallTime,
    OwnTime,
    CpuTime,
    FinalSync,
    ServerShare,
    ClientLimit,
    PerOperation,
    Matched,
    Latency { operation: String, statistic: SavedStatistic },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SavedStatistic {
    Mean,
    Percentile(f64),
    Max,
}

impl From<&Metric> for SavedMetric {
    fn from(metric: &Metric) -> Self {
        let Metric { name, unit, better, work, is_exact, role, part_of, is_minor } = metric.clone();
        let better = match better {
            Direction::Higher => SavedDirection::Higher,
            Direction::Lower => SavedDirection::Lower,
        };
        let meaning = SavedMeaning {
            work: work.map(Into::into),
            exact: is_exact,
            role: role.map(Into::into),
            part_of,
            minor: is_minor,
        };
        Self { name, unit: unit.symbol().into(), better, meaning }
    }
}

impl From<SavedMetric> for Metric {
    fn from(saved: SavedMetric) -> Self {
        let SavedMeaning { work, exact, role, part_of, minor } = saved.meaning;
        Self {
            name: saved.name,
            unit: Unit::from_symbol(&saved.unit),
            better: match saved.better {
                SavedDirection::Higher => Direction::Higher,
                SavedDirection::Lower => Direction::Lower,
            },
            work: work.map(Into::into),
            is_exact: exact,
            role: role.map(Into::into),
            part_of,
            is_minor: minor,
        }
    }
}

impl From<UnitOfWork> for SavedWork {
    fn from(UnitOfWork { noun, basis }: UnitOfWork) -> Self {
        Self { noun, basis: basis.into() }
    }
}

impl From<SavedWork> for UnitOfWork {
    fn from(SavedWork { noun, basis }: SavedWork) -> Self {
        Self { noun, basis: basis.into() }
    }
}

impl From<Basis> for SavedBasis {
    fn from(basis: Basis) -> Self {
        match basis {
            Basis::Rate { size } => Self::Rate { size },
            Basis::Duration => Self::Duration,
            Basis::SelfTimed => Self::SelfTimed,
            Basis::Paced => Self::Paced,
        }
    }
}

impl From<SavedBasis> for Basis {
    fn from(saved: SavedBasis) -> Self {
        match saved {
            SavedBasis::Rate { size } => Self::Rate { size },
            SavedBasis::Duration => Self::Duration,
            SavedBasis::SelfTimed => Self::SelfTimed,
            SavedBasis::Paced => Self::Paced,
        }
    }
}

impl From<Role> for SavedRole {
    fn from(role: Role) -> Self {
        match role {
            Role::Throughput => Self::Throughput,
            Role::EventRate => Self::EventRate,
            Role::WallTime => Self::WallTime,
            Role::OwnTime => Self::OwnTime,
            Role::CpuTime => Self::CpuTime,
            Role::FinalSync => Self::FinalSync,
            Role::ServerShare => Self::ServerShare,
            Role::ClientLimit => Self::ClientLimit,
            Role::PerOperation => Self::PerOperation,
            Role::Matched => Self::Matched,
            Role::Latency { operation, statistic } => Self::Latency { operation, statistic: statistic.into() },
        }
    }
}

impl From<SavedRole> for Role {
    fn from(saved: SavedRole) -> Self {
        match saved {
            SavedRole::Throughput => Self::Throughput,
            SavedRole::EventRate => Self::EventRate,
            SavedRole::WallTime => Self::WallTime,
            SavedRole::OwnTime => Self::OwnTime,
            SavedRole::CpuTime => Self::CpuTime,
            SavedRole::FinalSync => Self::FinalSync,
            SavedRole::ServerShare => Self::ServerShare,
            SavedRole::ClientLimit => Self::ClientLimit,
            SavedRole::PerOperation => Self::PerOperation,
            SavedRole::Matched => Self::Matched,
            SavedRole::Latency { operation, statistic } => Self::Latency { operation, statistic: statistic.into() },
        }
    }
}

impl From<Statistic> for SavedStatistic {
    fn from(statistic: Statistic) -> Self {
        match statistic {
            Statistic::Mean => Self::Mean,
            Statistic::Percentile(percent) => Self::Percentile(percent),
            Statistic::Max => Self::Max,
        }
    }
}

impl From<SavedStatistic> for Statistic {
    fn from(saved: SavedStatistic) -> Self {
        match saved {
            SavedStatistic::Mean => Self::Mean,
            SavedStatistic::Percentile(percent) => Self::Percentile(percent),
            SavedStatistic::Max => Self::Max,
        }
    }
}
