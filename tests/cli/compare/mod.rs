//! `read` and `compare`, on files as people have them.

mod baselines;
mod options;

use serde_json::Value;

use crate::support::{BRIEF, Place, assert_holds, difference, has, primaries};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");

fn compare(place: &Place, status: i32, arguments: &str) -> Value {
    place.sh(&format!("abperf compare {arguments} --format json")).expect(status).json()
}

/// Saves a folder of fio results, one for each rate.
fn save_fio(place: &Place, folder: &str, version: &str, block: u32, rates: &[f64]) {
    std::fs::create_dir_all(place.path(folder)).unwrap();
    for rate in rates {
        let (number, bytes) = (place.list(folder).len(), rate * f64::from(block));
        let read = format!(r#"{{"iops": {rate}, "bw_bytes": {bytes}, "runtime": 30000}}"#);
        let job = format!(r#"{{"jobname": "j", "job options": {{"rw": "read", "bs": "{block}"}}, "read": {read}}}"#);
        place.write(
            &format!("{folder}/{number}.json"),
            format!(r#"{{"fio version": "fio-{version}", "jobs": [{job}]}}"#),
        );
    }
}

#[test]
fn the_published_sysbench_ratios_are_reproduced() {
    let (place, mut slips, mut rows) = (Place::new(), Vec::new(), 0);
    for machine in ["i3", "i5"] {
        let table = format!("{DATA}/published/sysbench-{machine}");
        let reports = ["pti disabled", "old kernel, no pti"].map(|baseline| {
            compare(&place, 0, &format!("{table}.csv --by clients --metric qps --baseline '{baseline}'"))
        });
        for row in csv::Reader::from_path(format!("{table}-ratios.csv")).unwrap().records().flatten() {
            let is_row = |own: &&Value| {
                let sides = [&own["baseline"]["name"], &own["candidate"]["name"]];
                own["workload"] == row[0]
                    && own["params"]["clients"] == row[1].parse::<u64>().unwrap()
                    && sides == [&row[2], &row[3]]
            };
            let found = reports.iter().flat_map(primaries).find(is_row).unwrap();
            assert!(found["verdict"] == "unknown" && found["low"].is_null());
            let cut = format!("{:.6}", found["ratio"].as_f64().unwrap())[..5].to_owned();
            slips.extend((cut != row[4]).then(|| format!("{machine} {} {} {cut}", &row[0], &row[1])));
            rows += 1;
        }
    }
    assert_eq!(rows, 192);
    assert_eq!(slips, ["i3 read-only range=10000 8 0.981", "i5 update-index 2 1.008"]);
}

#[test]
fn a_patch_series_compares_with_its_start_or_in_a_chain() {
    let (place, table) = (Place::new(), format!("{DATA}/published/fio-patch-series.csv --metric read_iops"));
    let gain = |report: &Value| {
        let is_it = |own: &&Value| own["workload"] == "read1" && own["candidate"]["name"] == "3.6.0-rc5.3+";
        ((primaries(report).find(is_it).unwrap()["ratio"].as_f64().unwrap() - 1.0) * 100.0) as i32
    };
    assert_eq!(gain(&compare(&place, 0, &table)), 107);
    assert_eq!(gain(&compare(&place, 0, &format!("{table} --chain"))), 90);
}

#[test]
fn folders_are_sides_and_whatever_is_odd_is_reported() {
    let place = Place::new();
    save_fio(&place, "old", "3.33", 4096, &[1000.0, 1010.0, 990.0, 1005.0, 995.0]);
    save_fio(&place, "new", "3.36", 4096, &[800.0, 808.0, 792.0, 804.0, 796.0]);
    save_fio(&place, "new", "3.36", 65536, &[100.0]);
    place.write("new/notes.txt", "ran on Tuesday");
    let report = compare(&place, 1, "old new --fail-if-worse 5%");
    let first = &report["comparisons"][0];
    assert!(first["verdict"] == "worse" && first["ratio"] == 0.8 && first["candidate"]["n"] == 5, "{first}");
    assert_holds(difference(&report, "fio version"), "3.36");
    assert_holds(&report["remarks"], "notes.txt");
    assert_holds(&report["remarks"], "is only in new");
    place.sh("abperf compare old new").expect(0).says("0.8%").says("<0.001").says("not interleaved");

    place.write("new/9.json", format!("fio: terminating on signal 2\n{}", place.read("old/0.json")));
    let report = compare(&place, 3, "old new");
    assert_eq!(report["comparisons"][0]["ratio"], 0.8);
    assert_holds(&report["remarks"], "9.json: fio: terminating");
}

#[test]
fn a_small_difference_between_imports_must_clear_the_margin() {
    let place = Place::new();
    save_fio(&place, "a", "3.33", 4096, &[1000.0, 1003.0, 997.0, 1002.0, 998.0]);
    save_fio(&place, "b", "3.33", 4096, &[1020.0, 1023.0, 1017.0, 1022.0, 1018.0]);
    let verdict = |margin| compare(&place, 0, &format!("a b --margin {margin}"))["comparisons"][0]["verdict"].clone();
    assert_eq!(["1%", "2%", "4%"].map(verdict), ["better", "unknown", "same"]);
}

#[test]
fn a_spreadsheet_reads_like_a_clean_table() {
    let place = Place::new();
    place.write("clean.csv", "variant,clients,qps\nold,1,1200.5\nold,1,1210\nnew,1,1500.25\nnew,1,1510\n");
    place.write("saved.csv", "\u{FEFF}Results;;\r\n;;\r\nVariant;Clients;QPS\r\nold;1;1.200,5\r\nOld ;1;1210\r\n;;\r\nnew;1;1500,25\r\nnew;1,0;1510\r\n");
    let [clean, saved] = ["clean", "saved"].map(|name| compare(&place, 0, &format!("{name}.csv --by clients")));
    assert_eq!(clean["comparisons"], saved["comparisons"]);
    assert_eq!(clean["comparisons"][0]["candidate"]["mean"], 1505.125);

    place.sh("abperf compare clean.csv").expect(2).says("`clients` could be a key or a metric");
    place.write("odd.csv", "variant,widgets\na,1\nb,2\n");
    place.sh("abperf compare odd.csv").expect(2).says("--higher-is-better");
    assert_eq!(compare(&place, 0, "odd.csv --lower-is-better")["overall"][0]["geometric_mean"], 0.5);
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let place = Place::new();
    place.sh(&format!("head -c 9000 {DATA}/tools/fio.json >cut; truncate -s 1t huge; : >empty")).expect(0);
    for (file, why) in [
        ("cut", "cut short"),
        ("huge", "limit of 128 MiB"),
        ("empty", "empty"),
        ("/bin/sh", "binary"),
        ("/dev/zero", "limit"),
    ] {
        place.sh(&format!("abperf read {file}")).expect(2).says(file).says(why);
    }
    let read = place.sh(&format!("abperf read {DATA}/tools/io500.txt --format json")).expect(3).json();
    assert!(read["tool"] == "IO-500" && read["measurements"][0]["valid"] == false);
}

#[test]
fn its_own_results_compare_with_the_facts_that_differ() {
    let place = Place::in_memory();
    for (name, start) in [("before", "taskset 1"), ("after", "")] {
        place.sh(&format!("{start} abperf run syscall --set tests=null --rounds 3 {BRIEF} -o {name}")).expect(0);
    }
    let report = compare(&place, 0, "before after");
    assert!(report["comparisons"][0]["baseline"]["n"] == 3 && report["interleaved"] == false);
    if std::thread::available_parallelism().unwrap().get() > 1 {
        assert_eq!(difference(&report, "cpus")["values"]["before"], "0");
    }
}

#[test]
fn the_real_tools_are_read() {
    if !(has("hyperfine") && has("sysbench") && has("fio")) {
        return;
    }
    let place = Place::in_memory();
    place.sh("hyperfine -N -r 4 true 'sleep 0.01' --export-json times").expect(0);
    let exported: Value = serde_json::from_str(&place.read("times")).unwrap();
    let mean = compare(&place, 0, "times")["comparisons"][0]["candidate"]["mean"].as_f64().unwrap();
    assert!((mean / exported["results"][1]["mean"].as_f64().unwrap() - 1.0).abs() < 1e-9);

    let fio =
        "fio --name=j --size=1m --rw=randread --time_based --runtime=500ms --status-interval=100ms --output-format";
    let runs = ["json", "json+", "normal", "terse"].map(|format| format!("{fio}={format}"));
    for command in runs
        .iter()
        .map(String::as_str)
        .chain(["sysbench cpu --events=20 run", "sysbench memory --memory-total-size=64m run"])
    {
        let read = place.sh(&format!("{command} >out; abperf read out --format json")).expect(0).json();
        let measurements = read["measurements"].as_array().unwrap();
        assert!(measurements.len() > 1 && measurements.iter().all(|own| own["run"] == 1), "{command}: {read}");
    }
}
