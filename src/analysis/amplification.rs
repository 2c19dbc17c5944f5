//! A model of what each index structure reads, writes, stores and must cache. docs/amplification.md
//! derives it.

/// The bytes in the address of a page or a record.
const POINTER: f64 = 8.0;
/// The bytes of a key that a hash table keeps in memory, to skip most of the wrong records.
const FINGERPRINT: f64 = 2.0;
/// The fewest bytes that a device reads.
const SECTOR: f64 = 4096.0;
/// A tiered LSM holds two copies while it merges its largest runs, or once every row has been updated.
const TIERED_SPACE: f64 = 2.0;

/// The data and the settings that the estimates are for. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub rows: f64,
    pub key: f64,
    pub value: f64,
    pub page: f64,
    /// How full a page is that splits when it overflows.
    pub fill: f64,
    pub memtable: f64,
    pub fanout: f64,
    pub bloom_bits: f64,
    /// The share of a log segment that is still live when it is collected.
    pub live: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub structure: &'static str,
    /// The index is `tree` or `hash`. Only a tree can scan a range.
    pub index: &'static str,
    /// Bytes read for a point query, over the bytes of the row.
    pub read: f64,
    pub read_bytes: f64,
    /// Bytes written for a byte changed, when whole rows are updated at random.
    pub write: f64,
    /// Bytes stored for a byte of data.
    pub space: f64,
    /// The memory that keeps a point query to one storage read, over the bytes of data.
    pub cache: f64,
    pub cache_bytes: f64,
}

impl Model {
    pub fn data(&self) -> f64 {
        self.rows * (self.key + self.value)
    }

    pub fn estimates(&self) -> Vec<Estimate> {
        // A tree's entries hold keys. A hash finds a page by arithmetic, and a row by a fingerprint.
        let tree = self.of_index("tree", self.key + POINTER, self.key + POINTER);
        [tree, self.of_index("hash", POINTER, FINGERPRINT + POINTER)].concat()
    }

    /// The estimates for one kind of index, whose entries take `per_page` bytes for a page and `per_row` for a row.
    fn of_index(&self, index: &'static str, per_page: f64, per_row: f64) -> Vec<Estimate> {
        let row = self.key + self.value;
        let data = self.data();
        // A row that is larger than a page takes whole pages.
        let block = (row / self.page).ceil() * self.page;
        let estimate = |structure, read_bytes: f64, write, space, cache_bytes: f64| Estimate {
            structure,
            index,
            read: read_bytes / row,
            read_bytes,
            write,
            space,
            cache: cache_bytes / data,
            cache_bytes,
        };
        let in_place = 1.0 + block / row;
        let above_leaves = data / self.fill / block * per_page / self.fill;
        let of_rows = self.rows * per_row / self.fill;

        let levels = (data / self.memtable).log(self.fanout).ceil().max(1.0);
        let growth = (data / self.memtable).powf(levels.recip()).max(1.0);
        let leveled_space: f64 = (0..levels as i32).map(|level| growth.powi(-level)).sum();
        let lsm = |structure, merges: f64, space: f64| {
            let blocks = space * data / block * per_page;
            let filters = (space - 1.0) * self.rows * self.bloom_bits / 8.0;
            // A byte is written once to the log, once by the flush, and then by the merges.
            estimate(structure, block, 2.0 + merges, space, blocks + filters)
        };
        let rewritten = (1.0 + per_row / row) / (1.0 - self.live);
        vec![
            estimate(
                if index == "tree" { "clustered b-tree" } else { "clustered hash" },
                block,
                in_place,
                1.0 / self.fill + above_leaves / data,
                above_leaves,
            ),
            estimate(
                if index == "tree" { "non-clustered b-tree" } else { "non-clustered hash" },
                block,
                in_place,
                1.0 + of_rows / data,
                of_rows,
            ),
            lsm("leveled LSM", levels * (growth + 1.0) / 2.0, leveled_space),
            lsm("tiered LSM", levels, TIERED_SPACE),
            estimate("index+log", (row / SECTOR).ceil() * SECTOR, rewritten, 1.0 / self.live + of_rows / data, of_rows),
        ]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn model(rows: f64, key: f64, value: f64) -> Model {
        Model { rows, key, value, page: 8000.0, fill: 0.5, memtable: 1e8, fanout: 10.0, bloom_bits: 8.0, live: 0.75 }
    }

    #[test]
    fn a_case_worked_out_on_paper() {
        // 99 GB in rows of 100 bytes: 80 to a page, and three levels that each grow 9.97 times.
        let rounded = |own: &Estimate| {
            [own.read, own.write, own.space, own.cache_bytes / 1e9].map(|value| (value * 100.0).round() / 100.0)
        };
        let estimates: Vec<_> = model(0.99e9, 12.0, 88.0).estimates().iter().take(5).map(rounded).collect();
        let expected = [
            [80.0, 81.0, 2.01, 0.99],
            [80.0, 81.0, 1.4, 39.6],
            [80.0, 18.45, 1.11, 0.38],
            [80.0, 5.0, 2.0, 1.49],
            [40.96, 4.8, 1.73, 39.6],
        ];
        assert_eq!(estimates, expected);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_structures_keep_their_known_order(rows in 1e3..1e12f64, key in 2.0..200.0f64, value in 0.0..2000.0f64) {
            let all = model(rows, key, value).estimates();
            let [clustered, heap, leveled, tiered, log] = all[..5] else { unreachable!() };
            prop_assert!(clustered.cache < heap.cache && heap.cache == log.cache && leveled.cache < tiered.cache);
            prop_assert!(tiered.write <= leveled.write && leveled.space < tiered.space);
            prop_assert!(all[..5].iter().zip(&all[5..]).all(|(tree, hash)| hash.cache <= tree.cache && hash.space >= 1.0 && hash.read >= 1.0));
        }
    }
}
