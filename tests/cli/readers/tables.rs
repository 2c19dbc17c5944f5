//! CSV tables: cells without a number, rows that are not runs, and units.

use super::{assert_near, compare, fixture, ratios, read, samples};
use crate::support::{Place, assert_holds};

const ROWS: &str = "variant,qps\na,100\na,102\nb,200\nb,204\n";

#[test]
fn cells_without_a_number_are_counted_in_a_note() {
    let report = compare(0, &[&fixture("tables/nan.csv")], "");
    assert_near(&ratios(&report), &[1.99]);
    assert_holds(&report["remarks"], "3 cells of qps had no number (lines 3, 7, 8)");
    let report = compare(0, &[&format!("{ROWS}\n\na,n/a\nb,#DIV/0!\nb\n")], "");
    assert_holds(&report["remarks"], "3 cells of qps had no number (lines 8, 9, 10)");
}

#[test]
fn rows_that_sum_up_others_are_not_runs() {
    for (table, lines) in [
        (format!("{ROWS}Total,606\n"), "line 6"),
        (format!("{ROWS}Total,606\n").replace('\n', "\r"), "line 6"),
        (format!("{ROWS}Average,151.5\nStdDev,58\nGrand Total:,606\n"), "lines 6, 7, 8"),
        ("variant,qps\na,100\nb,200\nMean,150\n".into(), "line 4"),
        ("variant,qps\na,100\na,102\nTotal,202\nb,200\nb,204\nTotal,404\n".into(), "lines 4, 7"),
        ("variant,qps\na,100\na,102\na Average,101\nb,200\nb,204\nb Average,202\n".into(), "lines 4, 7"),
        ("variant,run,qps\na,1,100\na,2,102\na,mean,101\nb,1,200\nb,2,204\nb,mean,202\n".into(), "lines 4, 7"),
        ("workload,variant,qps\nx,a,100\nx,b,200\nTotal,,300\n".into(), "line 4"),
        ("variant,workload,qps\na,x,1\na,y,5\nb,x,2\nb,y,10\nTotal,x,3\nTotal,y,15\n".into(), "lines 6, 7"),
    ] {
        let report = compare(0, &[&table], "");
        assert_eq!(ratios(&report), vec![2.0; report["cells"].as_array().unwrap().len()], "{table}");
        assert_holds(&report["remarks"], &format!("sum up others were left out ({lines})"));
    }
}

#[test]
fn a_variant_may_be_named_like_a_summary() {
    for table in [
        "variant,qps\nmin,100\nmax,200\n",
        "variant,qps\npartial,100\npartial,102\ntotal,202\ntotal,202.1\ntotal,201.9\n",
        "variant,qps\nlow,100\nlow,102\nmax,200\nmax,204\n",
    ] {
        assert_near(&ratios(&compare(0, &[table], "")), &[2.0]);
    }
}

#[test]
fn a_unit_decides_which_way_a_score_is_better() {
    let table = fixture("tables/score-with-unit.csv");
    let in_name = table.replace("score,unit", "Score (ms/op)").replace(",ms/op", "");
    let in_cells = table.replace("score,unit", "score").replace(",ms/op", " ms");
    for (table, verdict) in
        [(&table, "worse"), (&in_name, "worse"), (&in_cells, "worse"), (&table.replace("ms/op", "ops/s"), "better")]
    {
        let first = &compare(0, &[table], "")["comparisons"][0];
        assert!(first["verdict"] == verdict && first["ratio"] == 2.0, "{table}: {first}");
    }
    let place = Place::in_memory();
    place.write("table", table.replace("ms/op", "joules"));
    place.sh("abperf compare table").expect(2).says("is more `score (joules)` better?");
}

#[test]
fn rows_in_different_units_are_converted() {
    let table = "variant,latency,unit\na,900,us\na,1.1,ms\nb,0.002,s\n";
    assert_near(&samples(&read(0, table), "", "latency"), &[0.0009, 0.0011, 0.002]);
    assert_near(&ratios(&compare(0, &[table], "")), &[2.0]);
}

#[test]
fn remarks_are_neither_keys_nor_rows() {
    let table = "```csv\nvariant,qps,date,notes\na,100,2026-01-05,rerun\n# the next day\na,102,2026-01-06,\nb,202,2026-01-07,\n```\n";
    let report = compare(0, &[table], "");
    assert_eq!(ratios(&report), [2.0]);
    assert_holds(&report["remarks"], "were not used: date,notes");
}

#[test]
fn a_slip_in_a_number_is_refused_by_its_line() {
    let place = Place::in_memory();
    for slip in ["20 4", "204x", "2_04", "-204", "inf"] {
        place.write("table", ROWS.replace("204", slip));
        place.sh("abperf compare table").expect(2).says("line 5, column qps").says(slip);
    }
}

#[test]
fn sides_that_differ_in_a_size_are_not_judged() {
    let table = fixture("tables/score-with-unit.csv").replace("new,parse,avgt", "new,parse,other");
    assert_eq!(compare(0, &[&table], "")["comparisons"][0]["verdict"], "worse");
    assert_eq!(compare(0, &[&table.replace("mode", "size")], "")["comparisons"][0]["verdict"], "unknown");
}
