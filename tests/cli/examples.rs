//! Every file in `examples/` runs, made small.

use std::path::Path;

use crate::support::{BRIEF, Place, is_root};

#[test]
fn every_example_runs_small() {
    if !is_root() {
        return;
    }
    let examples: Vec<_> =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").read_dir().unwrap().flatten().collect();
    assert!(!examples.is_empty());
    for example in examples {
        let place = Place::new();
        let run = format!("abperf run '{}' --set size=8m --rounds 2 {BRIEF}", example.path().display());
        let disk =
            "truncate -s 2g image; mkfs.ext4 -q image; mount $(losetup -f --show --direct-io=on image | tee loop) data";
        place.with_mounts(&format!("{disk}; losetup -d $(cat loop); cd data; {run}")).expect(0).says("2 rounds");
        place.assert_clean();
    }
}
