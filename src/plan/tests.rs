//! Plans from flags and files, against the real catalogue.

use proptest::prelude::*;

use super::flags::split_list;
use super::*;
use crate::worker::catalogue;

/// Resolves `draft` under flags written as on a command line, with no spaces in their values.
fn resolve(mut draft: Draft, line: &str) -> anyhow::Result<Plan> {
    let mut flags = Flags::default();
    for pair in line.split_whitespace().collect::<Vec<_>>().chunks(2) {
        let value = pair[1].to_owned();
        match pair[0].trim_start_matches('-') {
            "a" => flags.a.push(value),
            "b" => flags.b.push(value),
            "vary" => flags.vary.push(value),
            "set" => flags.set.push(value),
            "sweep" => flags.sweep.push(value),
            option => flags.options.push((Draft::OPTIONS.into_iter().find(|name| *name == option).unwrap(), value)),
        }
    }
    draft.apply(&flags, &catalogue())?;
    draft.resolve(&catalogue())
}

pub fn plan(workload: &str, line: &str) -> Plan {
    resolve(Draft::of_workload(workload), line).unwrap()
}

pub fn keys(workload: &str, set: &[&str]) -> Keys {
    let line: String = set.iter().map(|key| format!("--set {key} ")).collect();
    plan(workload, &line).points.remove(0).keys.remove(0)
}

fn number(keys: &Keys, name: &str) -> u64 {
    keys.named(name).and_then(Value::number).unwrap()
}

fn from_file(text: &str, line: &str) -> anyhow::Result<Plan> {
    resolve(Draft::parse("x.toml", text)?, line)
}

fn names(plan: &Plan) -> Vec<&str> {
    plan.variants.iter().map(|variant| variant.name.as_str()).collect()
}

const STUDY: &str = r#"
time = "10m"
margin = "1%"

[set]
dir = "/tmp"
threads = 2

[[variant]]
name = "few"

[[variant]]
name = "many"
threads = 1_0

[[workload]]
use = "fileio"
direct = true
sweep.block = ["4k", 16384]
sweep.mode = ["read", "write"]

[[workload]]
use = "syscall"
tests = ["lock", "null"]
"#;

#[test]
fn a_file_expands_into_cells() {
    let plan = from_file(STUDY, "").unwrap();
    let titles: Vec<String> = plan.points.iter().map(Point::title).collect();
    let sweep = ["4k mode=read", "4k mode=write", "16k mode=read", "16k mode=write"];
    assert_eq!(titles[..4], sweep.map(|point| format!("fileio block={point}")));
    assert_eq!(Vec::from_iter(plan.points[4].phases.iter().map(|phase| &phase.name)), ["null", "lock"]);
    assert_eq!((plan.cells(), plan.family(), plan.margin, plan.time), (6, 6, 0.01, Some(Duration::from_secs(600))));
    assert_eq!(plan.points[3].keys.iter().map(|keys| number(keys, "threads")).collect::<Vec<_>>(), [2, 10]);
    assert_eq!(plan.points[4].keys[0].named("dir"), None);
}

#[test]
fn flags_replace_what_a_file_says() {
    let plan = from_file(STUDY, "--set block=8k --set direct=false --time 5s --fail-if-worse 0.5%").unwrap();
    assert_eq!((plan.points.len(), plan.time, plan.margin), (3, Some(Duration::from_secs(5)), 0.005));
    assert_eq!(
        (number(&plan.points[0].keys[1], "block"), plan.points[0].keys[1].named("direct")),
        (8192, Some(&Value::Switch(false)))
    );
}

const SUITE: &str = r#"
[[workload]]
use = "syscall"

[[workload]]
use = "metadata"

[[workload]]
use = "fileio"
name = "reads"
sweep.threads = [1, 4]

[[workload]]
use = "oltp"
"#;

#[test]
fn a_flag_can_name_its_workload() {
    let plan =
        from_file(SUITE, "--set fileio.size=8m --set oltp.tests=point-query --set reads.threads=3 --set threads=2")
            .unwrap();
    let of = |name| Vec::from_iter(plan.points.iter().map(|point| point.keys[0].named(name).and_then(Value::number)));
    assert_eq!(
        (of("size"), of("threads")),
        (vec![None, Some(3901), Some(8 << 20), None], vec![Some(2), Some(2), Some(3), None])
    );
    assert_eq!(Vec::from_iter(plan.points.iter().map(|point| point.phases.len())), [4, 1, 1, 1]);

    let plan = from_file(SUITE, "--vary fileio.engine=psync,libaio --sweep metadata.objects=10,20").unwrap();
    assert_eq!((names(&plan), plan.points.len()), (vec!["psync", "libaio"], 6));
    assert!(plan.points.iter().all(|point| (point.keys[0] == point.keys[1]) == (point.workload != "fileio")));

    let twice = "[[workload]]\nuse = 'fileio'\nname = 'my.reads'\n[[workload]]\nuse = 'fileio'";
    let plan = from_file(twice, "--set my.reads.block=8k --set fileio.block=16k -b fileio.block=64k").unwrap();
    assert_eq!(Vec::from_iter(plan.points.iter().map(|point| number(&point.keys[0], "block"))), [8 << 10, 16 << 10]);
    assert_eq!(names(&plan), ["default", "block=64k"]);

    for (line, expected) in [
        ("--set tests=point-query", "to give it to one workload, write oltp.tests"),
        ("-b block=8k", "to give it to one workload, write fileio.block"),
        ("--set io500.size=8m", "the experiment has no workload `io500`"),
        ("--set syscall.size=8m", "`size` is a key of fileio, which syscall does not take"),
    ] {
        let error = from_file(SUITE, line).unwrap_err().to_string();
        assert!(error.contains(expected), "{line}: {error}");
    }
}

#[test]
fn a_file_gives_a_metric_and_gates_and_flags_replace_them() {
    let file = format!("metric = 'CPU time'\nfail-if-worse = ['3%', 'a=b, c=10%']\n{STUDY}");
    let plan = from_file(&file, "").unwrap();
    assert_eq!(Vec::from_iter(plan.metric_names()), ["CPU time", "a=b, c"]);
    assert_eq!((plan.gates.primary, plan.gates.loss_of("A=B, C")), (Some(0.03), Some(0.1)));
    let plan = from_file(&file, "--metric p99 --fail-if-worse x=0% --fail-if-worse y=5").unwrap();
    assert_eq!((Vec::from_iter(plan.metric_names()), plan.gates.primary), (vec!["p99", "x", "y"], None));
    for (gates, problem) in [
        ("x=1% --fail-if-worse X=2%", "has a gate already"),
        ("1% --fail-if-worse 2%", "has a gate already"),
        ("=1%", "name is empty"),
        ("memory", "'memory=5%'"),
        ("x=100%", "below 100%"),
    ] {
        let error = from_file(STUDY, &format!("--fail-if-worse {gates}")).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn a_plan_that_was_saved_with_only_a_gate_loads() {
    let plan = plan("fileio", "-b engine=libaio --fail-if-worse 3%");
    let mut saved = serde_json::to_value(&plan).unwrap();
    assert_eq!(saved["gate"], 0.03);
    saved.as_object_mut().unwrap().retain(|name, _| name != "metric" && name != "named_gates");
    assert_eq!(serde_json::from_value::<Plan>(saved).unwrap(), plan);
}

#[test]
fn variants_are_named_after_what_differs() {
    assert_eq!(names(&plan("fileio", "--vary engine=psync,libaio")), ["psync", "libaio"]);
    assert_eq!(names(&plan("fileio", "-b block=16384")), ["block=4k", "block=16k"]);
    assert_eq!(names(&plan("fileio", "-a block=4k -b block=4096")), ["a", "b"]);
    assert_eq!(names(&plan("fileio", "-a name=old -b name=new")), ["old", "new"]);
    assert_eq!(names(&plan("command", "-a cmd=x|y -b cmd=x=1;y")), ["x|y", "x=1;y"]);
    assert_eq!(names(&plan("command", &format!("-a cmd={} -b cmd=y", "x".repeat(25)))), ["a", "b"]);
    assert_eq!(plan("fileio", "--vary block=4k,8k --vary threads=1,2,3").variants.len(), 6);
}

#[test]
fn bandwidth_decides_where_blocks_differ() {
    assert_eq!(plan("fileio", "--vary block=4k,1m").points[0].phases[0].primary, Metric::bandwidth());
    assert_eq!(
        plan("fileio", "--vary threads=1,2 --sweep block=4k,1m").points[1].phases[0].primary,
        Metric::operations()
    );
}

#[test]
fn a_flag_splits_at_its_first_equals_sign() {
    assert_eq!(keys("command", &["cmd=A=1,B=2"]).named("cmd").and_then(Value::text), Some("A=1,B=2"));
    assert_eq!(split_list(r#"a, "b,c" ,'d,"e"',f 'g'"#).unwrap(), ["a", "b,c", r#"d,"e""#, "f 'g'"]);
}

#[test]
fn bad_flags_are_refused_with_their_place_and_a_way_out() {
    let many = format!("--sweep threads={0} --sweep files={0}", vec!["1"; 50].join(","));
    for (workload, line, expected) in [
        ("filio", "", "run filio: unknown workload `filio`; the nearest is `fileio`"),
        ("fileio", "--set thread=2", "--set thread=2: unknown key `thread`; the nearest is `threads`"),
        ("fileio", "-a iodepth=2", "-a iodepth=2: unknown key `iodepth`; the nearest is `depth`"),
        ("metadata", "-b block=4k", "-b block=4k: `block` is a key of fileio, which metadata does not take"),
        ("fileio", "--set block=4q", "--set block=4q: block: `4q` has the unknown unit `q`"),
        ("fileio", "--sweep mode=read,rndread", "`rndread` is not a choice; the nearest is `randread`"),
        ("fileio", "--set threads=5000", "outside the limits, 1 to 1024"),
        ("fileio", "--set depth=32", "--set depth=32: psync has one request in flight"),
        ("fileio", "--set size=1k", "does not give every file and every thread a block of 4k"),
        ("fileio", "--set reads=60%", "applies only to mode=readwrite"),
        ("fileio", "--set trial=0s", "must be more than zero"),
        ("fileio", "--set time=1s", "use --time"),
        ("fileio", "--set block", "write it as KEY=VALUE"),
        ("fileio", "-a block=4k -a block=8k", "given twice"),
        ("fileio", "-a slice=true", "must be the same for all variants"),
        ("fileio", "--set block=8k --vary block=4k,16k", "this would do nothing"),
        ("fileio", "--sweep block=4k,8k -a block=4k", "is swept here and fixed at -a block=4k"),
        ("fileio", "-a name=x -b name=x", "two variants are named `x`"),
        ("fileio", "--time 10", "--time 10: `10` is not a length of time"),
        ("fileio", "--rounds 0", "outside the limits"),
        ("fileio", "--fail-if-worse 5%", "needs two variants"),
        ("fileio", &many, "past the limit of 2000 cells"),
        ("command", "-a cmd=true", "every variant needs a command"),
    ] {
        let error = resolve(Draft::of_workload(workload), line).unwrap_err().to_string();
        assert!(error.contains(expected), "{line}: {error}");
    }
}

#[test]
fn bad_files_are_refused_with_line_and_column() {
    for (text, expected) in [
        ("[[workload]]\nuse = 'fileio'\n  blok = '4k'", "x.toml:3:3: unknown key `blok`; the nearest is `block`"),
        ("tme = '1s'", "x.toml:1:1: unknown key `tme`; the nearest is `time`"),
        ("[[workload]]\nuse = 'fileio'\nthreads = [1, 2]", "x.toml:3:1: `threads` takes one value"),
        ("[[workload]]\nuse = 'fileio'\nsweep.threads = 2", "x.toml:3:7: a sweep takes a list"),
        ("[[workload]]\nuse = 'fileio'\nsweep.threads = []", "x.toml:3:7: the list is empty"),
        ("[[workload]]\nuse = 'fileio'\nblock = 4k", "x.toml:3:9: not valid TOML"),
        ("[[workload]]\nblock = 1", "x.toml:1:1: the workload needs use"),
        ("[[variant]]\nsize = 1\n[[workload]]\nuse = 'syscall'", "x.toml:2:1: `size` is a key of fileio"),
        ("", "there is no workload"),
    ] {
        let error = from_file(text, "").unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn a_name_made_from_a_secret_has_stars_in_its_place() {
    let varied = plan("command", "--set cmd=true --vary env.API_TOKEN=abc,x/Hunter2+ --sweep env.DB_PASSWORD=ab,cd");
    assert_eq!(names(&varied), ["API_TOKEN=***", "API_TOKEN=*** #2"]);
    assert_eq!(varied.points[1].label, "env.DB_PASSWORD=*** #2");
    let named = plan("command", "--set cmd=true -a name=s3cret-1 -b name=latest -b env.TOKEN=s3cret-1");
    assert_eq!(names(&named), ["s3cret-1", "latest"]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_place(at: prop::sample::Index, cut in 0usize..12, put in "\\PC{0,3}") {
        let at = at.index(STUDY.len());
        let text = format!("{}{put}{}", &STUDY[..at], &STUDY[(at + cut).min(STUDY.len())..]);
        match from_file(&text, "") {
            Ok(plan) => prop_assert!(plan.cells() > 0),
            Err(error) => prop_assert!(error.to_string().starts_with("x.toml:"), "{}", error),
        }
    }

    #[test]
    fn quoted_items_come_back_unchanged(items in prop::collection::vec("[^']{0,8}", 1..5)) {
        let quoted: Vec<String> = items.iter().map(|item| format!("'{item}'")).collect();
        prop_assert_eq!(split_list(&quoted.join(",")).unwrap(), items);
    }
}

#[test]
fn every_key_is_declared_once_with_a_default_of_its_own_type() {
    let catalogue = catalogue();
    for workload in catalogue.names() {
        let mut names = std::collections::BTreeSet::new();
        for key in catalogue.declarations(workload) {
            assert!(names.insert(key.name), "{workload} has two keys called {}", key.name);
            assert!(key.default.is_none_or(|default| key.kind.parse(default).is_ok()), "{}", key.name);
        }
    }
}

/// Launchers, existing servers and boots all decide by a setting's scope whether the setting reaches them.
#[test]
fn every_setting_declares_what_it_acts_on() {
    for key in catalogue().settings {
        assert!(!matches!(key.meaning.scope, Scope::Workload | Scope::Server), "{} needs `acts_on`", key.name);
    }
}
