//! Benchmarks that do other work when the variable CHANGED is set.

use std::collections::{BTreeSet, HashSet};
use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};

fn cases(criterion: &mut Criterion) {
    let changed = std::env::var_os("CHANGED").is_some();
    let values: Vec<u64> = (0..5000u64).map(|value| value.wrapping_mul(0x9E37_79B9_7F4A_7C15)).collect();
    criterion.bench_function("set", |bencher| match changed {
        false => bencher.iter(|| HashSet::<&u64>::from_iter(&values).len()),
        true => bencher.iter(|| BTreeSet::from_iter(&values).len()),
    });
    criterion.bench_function("sort", |bencher| {
        let sort = if changed { <[u64]>::sort } else { <[u64]>::sort_unstable };
        bencher.iter(|| sort(black_box(&mut values.clone())))
    });
    criterion.bench_function("append", |bencher| {
        bencher.iter(|| {
            let mut grown = Vec::with_capacity(if changed { 0 } else { 20_000 });
            (0..20_000u64).for_each(|value| black_box(&mut grown).push(value));
        })
    });
    criterion.bench_function("cache", |bencher| {
        let mut table = vec![1u64; 1 << 21];
        let step = if changed { 4099 } else { 9 };
        bencher.iter(|| (0..1usize << 15).for_each(|place| table[place * step % (1 << 21)] += 1))
    });
}

criterion_group!(benches, cases);
criterion_main!(benches);
