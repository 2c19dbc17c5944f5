//! The real fio, with the options that change its output. Each run prints all its forms, which must agree.

use serde_json::Value;

use super::found::{Found, read};
use crate::support::{Place, has};

/// The forms that one run printed, and the JSON's last document.
struct Forms {
    json: String,
    terse: String,
    normal: String,
    last: Value,
}

fn run(place: &Place, options: &str) -> Forms {
    let plus = if options.contains("percentile_list") { "+" } else { "" };
    let common = "--filename=data/file --size=1m --thinktime=200us --eta=never";
    let all = place.sh(&format!("fio --output-format=normal,terse,json{plus} {common} {options}")).expect(0).stdout;
    let mut forms = Forms { json: String::new(), terse: String::new(), normal: String::new(), last: Value::Null };
    let mut is_json = false;
    for line in all.split_inclusive('\n') {
        is_json |= line == "{\n";
        let is_terse = line.matches(';').count() > 40;
        let form = match is_json {
            true => &mut forms.json,
            false if is_terse => &mut forms.terse,
            false => &mut forms.normal,
        };
        *form += line;
        is_json &= line != "}\n";
    }
    forms.last = serde_json::Deserializer::from_str(&forms.json).into_iter().last().unwrap().unwrap();
    forms
}

/// Checks that a rounded form has the runs of the JSON, with the same values but for rounding.
fn assert_agrees(form: &str, exact: &Found, options: &str) {
    let found = Found::in_text(form);
    // The terse form does not say which latency its percentiles are of, and has no syncs.
    let is_terse = !form.contains("groupid=");
    let is_missing = |metric: &str| {
        is_terse
            && (metric.starts_with("sync") || (metric.contains(" latency p") && options.contains("lat_percentiles=1")))
    };
    for wanted in exact.0.iter().filter(|own| !is_missing(own["metric"].as_str().unwrap())) {
        let is_same = |own: &&Value| ["phase", "run", "metric"].iter().all(|key| own[key] == wanted[key]);
        let value = found.0.iter().find(is_same).map_or(0.0, |own| own["value"].as_f64().unwrap());
        let expected = wanted["value"].as_f64().unwrap();
        let metric = wanted["metric"].as_str().unwrap();
        let rounding = match wanted["unit"].as_str().unwrap_or_default() {
            "s" if !metric.contains(" latency p") => 1e-8,
            "s" if expected > 2e-3 && !is_terse => 1e-3,
            "s" => 1e-6,
            "B/s" if options.contains("significant_figures=2") => expected / 2.0,
            "B/s" => 4096.0,
            "1/s" => 4.0,
            _ => 0.01,
        };
        assert!((value - expected).abs() <= expected * 0.01 + rounding, "{options}: {wanted} is {value} in\n{form}");
    }
    assert_eq!(found.values("operations/s").len(), exact.values("operations/s").len(), "{options}\n{form}");
}

/// All the operations of a group over its longest time, from fio's own counts.
fn own_rate(document: &Value, group: usize) -> f64 {
    let jobs = document["jobs"].as_array().unwrap().iter().filter(|job| job["groupid"] == group);
    let names = |job: &Value| if job["read"].is_null() { vec!["mixed"] } else { vec!["read", "write", "trim"] };
    let directions: Vec<&Value> = jobs.flat_map(|job| names(job).into_iter().map(move |name| &job[name])).collect();
    let figures = |key: &'static str| directions.iter().map(move |own| own[key].as_f64().unwrap());
    figures("total_ios").sum::<f64>() / figures("runtime").fold(0.0, f64::max) * 1e3
}

fn check(cases: &[&str]) {
    if !has("fio") {
        return;
    }
    let place = Place::in_memory();
    for options in cases {
        let forms = run(&place, options);
        let groups = 1 + options.matches("stonewall").count();
        let rates: Vec<f64> = (0..groups).map(|group| own_rate(&forms.last, group)).collect();
        let exact = Found::in_text(&forms.json).has("operations/s", &rates);
        assert_agrees(&forms.normal, &exact, options);
        // How the terse form tells jobs and reports apart depends on timing, so recorded lines test that.
        if !options.contains("--status-interval")
            && (!options.contains("numjobs") || options.contains("group_reporting"))
        {
            assert_agrees(&forms.terse, &exact, options);
        }
    }
}

#[test]
fn the_forms_agree_in_any_units() {
    check(&[
        "--name=j",
        "--kb_base=1000 --name=j --bs=4KiB --rw=randrw",
        "--unit_base=1 --name=j --rw=write",
        "--unit_base=1 --kb_base=1000 --name=j --bs=4KiB,16KiB --rw=rw",
        "--significant_figures=2 --name=j",
        "--significant_figures=10 --name=j --bsrange=4k-16k --rw=randread",
    ]);
}

#[test]
fn the_forms_agree_on_directions_in_every_terse_version() {
    check(&[
        "--terse-version=2 --name=j --rw=rw",
        "--terse-version=3 --name=j --rw=rw --unified_rw_reporting=1",
        "--terse-version=3 --name=j --rw=rw --unified_rw_reporting=both",
        "--terse-version=4 --name=j --rw=trim --ioengine=null",
        "--terse-version=5 --name=j --rw=trimwrite --ioengine=null --unified_rw_reporting=both",
        "--terse-version=5 --name=j --rw=rw --unified_rw_reporting=mixed --description='a; b'",
    ]);
}

#[test]
fn the_forms_agree_on_latencies() {
    check(&[
        "--name=j --lat_percentiles=1 --slat_percentiles=1",
        "--name=j --lat_percentiles=1 --clat_percentiles=0 --rw=rw",
        "--name=j --percentile_list=50:99:99.999",
        "--name=j --gtod_reduce=1",
        "--name=j --rw=write --fsync=4",
    ]);
}

#[test]
fn the_forms_agree_on_jobs_groups_and_interim_reports() {
    check(&[
        "--name=j --numjobs=3",
        "--name=j --numjobs=3 --group_reporting --rw=rw",
        "--name=j --name=k --stonewall --rw=write --name=j --stonewall --bs=8k",
        "--status-interval=100ms --name=j --time_based --runtime=1500ms",
    ]);
}

#[test]
fn interim_reports_from_before_a_job_began_are_no_runs() {
    if has("fio") {
        let job = "--status-interval=100ms --name=j --startdelay=500ms --time_based --runtime=500ms";
        let forms = run(&Place::in_memory(), job);
        let first = serde_json::Deserializer::from_str(&forms.json).into_iter::<Value>().next().unwrap().unwrap();
        assert_eq!(first["jobs"][0]["read"]["total_ios"], 0);
        for form in [format!("{first:#}\n{}", forms.json), forms.terse] {
            assert_eq!(Found::in_text(&form).values("operations/s").len(), 1, "{form}");
        }
    }
}

#[test]
fn uneven_jobs_come_to_fios_own_total() {
    if has("fio") {
        let forms = run(&Place::in_memory(), "--name=j --name=j --time_based --runtime=400ms");
        let rate = [own_rate(&forms.last, 0)];
        Found::in_text(&forms.json).has("operations/s", &rate);
        Found::in_text(&forms.normal).has("operations/s", &rate);
    }
}

#[test]
fn terse_version_3_cannot_show_trims() {
    if has("fio") {
        read(&run(&Place::in_memory(), "--name=j --rw=trim --ioengine=null").terse).expect(3).says("trims");
    }
}
