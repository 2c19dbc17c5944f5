//! What is hidden, and what must stay.

use proptest::prelude::*;

use super::*;
use crate::plan::tests::plan;

fn knowing(variables: &[(&str, &str)]) -> Secrets {
    let environment: Vec<_> = variables.iter().map(|(name, value)| (format!("env.{name}"), (*value).into())).collect();
    Secrets::among(&[], None, &environment)
}

#[test]
fn credentials_are_hidden_and_the_rest_is_kept() {
    for (text, expected) in [
        ("psql postgres://me:h@nter2@db/x", "psql postgres://me:***@db/x"),
        ("postgres://me:a b/#'c@db/x", "postgres://me:***@db/x"),
        ("git clone https://abc123@example.com/x", "git clone https://***@example.com/x"),
        ("denied (using password: YES)", "denied (using password: YES)"),
        ("PGPASSWORD='a b' psql", "PGPASSWORD=*** psql"),
        ("export API_TOKEN=x1; ./run", "export API_TOKEN=***; ./run"),
        ("sysbench --mysql-password=x1 run", "sysbench --mysql-password=*** run"),
        ("true --password=a,Hunter2x", "true --password=***"),
        (r#"tool --password='a b'"c d"\ e go"#, "tool --password=*** go"),
        ("tool '--password=a b' go", "tool '--password=***' go"),
        ("sh -c 'PGPASSWORD=x1 psql' && go", "sh -c 'PGPASSWORD=*** psql' && go"),
        (r#"sh -c "tool --password=\"a b\" go""#, r#"sh -c "tool --password=*** go""#),
        (r#"echo "password=x1" && echo "go""#, r#"echo "password=***" && echo "go""#),
        ("can't use password='a b' here", "can't use password=*** here"),
        ("tool --api-key k1 go", "tool --api-key *** go"),
        ("mysql -u root -px1 -e 'select 1'", "mysql -u root -p*** -e 'select 1'"),
        ("mysql -e 'select 1; select 2' -px1", "mysql -e 'select 1; select 2' -p***"),
        ("curl -u me:x1 localhost", "curl -u me:*** localhost"),
        ("curl -H 'Authorization: Bearer x1' u", "curl -H 'Authorization: Bearer ***' u"),
        ("rw,username=me,password=x1,vers=3", "rw,username=me,password=***,vers=3"),
        ("ro rd.luks.key=x1 netroot=iscsi:me:x2@host", "ro rd.luks.key=*** netroot=iscsi:me:***@host"),
        ("AWS_SECRET_ACCESS_KEY=x1 aws", "AWS_SECRET_ACCESS_KEY=*** aws"),
        ("ALTER ROLE me WITH PASSWORD 'a b';", "ALTER ROLE me WITH PASSWORD ***;"),
    ] {
        assert_eq!(Secrets::default().scrub(text), expected);
    }
    assert_eq!(Secrets::default().scrub_value("mount", "password=a,,b c,noatime"), "password=***,noatime");
}

#[test]
fn facts_that_only_look_like_credentials_are_untouched() {
    for (name, value) in [
        ("mitigation.spec_store_bypass", "Vulnerable"),
        ("command line", "spec_store_bypass_disable=off iommu.passthrough=1"),
        ("sysctl.kernel.keys.maxkeys", "200"),
        ("db.key_buffer_size", "134217728"),
        ("db.password_encryption", "md5"),
        ("db.secure_auth", "ON"),
        ("env.KEY_SIZE", "1024"),
        ("env.KEY_DISTRIBUTION", "zipfian"),
        ("cmd", "load --auth-threads 16 --token-bucket=500"),
        ("env.SSH_AUTH_SOCK", "/run/agent"),
        ("program pwd", "4f0c"),
    ] {
        assert_eq!(Secrets::default().scrub_value(name, value), value);
    }
}

#[test]
fn a_name_makes_a_credential_of_any_value() {
    for value in ["x1", "1", "12345", "true", "/tmp", "$x", "64m"] {
        for name in ["env.DB_PASS", "env.KEY", "env.apiToken2", "fio.http_s3_key"] {
            assert_eq!(Secrets::default().scrub_value(name, value), HIDDEN, "{name}");
        }
    }
    for argument in ["env.TOKEN=a b", "--set=env.TOKEN=a b", "-benv.TOKEN=a b", "command.env.KEY=a b"] {
        assert_eq!(Secrets::default().scrub_setting(argument), argument.replace("a b", HIDDEN));
    }
}

#[test]
fn ordinary_commands_are_untouched() {
    for text in [
        "mkdir -p x && cp -pr a b",
        "sort --key=2 /etc/passwd",
        "curl http://localhost:80/a",
        "psql -p 5432 --no-password shop",
        "mysql -p shop",
        "list --sort-key=name --partition-key id",
        "login --password-file=/run/login",
        "--- PASS: TestRead",
    ] {
        assert_eq!(Secrets::default().scrub(text), text);
    }
}

#[test]
fn a_password_that_is_an_ordinary_word_is_hidden_only_in_output() {
    let secrets = knowing(&[("PGPASSWORD", "postgres"), ("DB_PASSWORD", "test"), ("USE_AUTH", "1")]);
    let plan = plan("oltp", "--vary server=sqlite,postgres --set dir=/srv/test --set env.TAG=latest");
    assert_eq!(secrets.scrub_plan(&plan), plan);
    assert_eq!(
        secrets.scrub_error("postgres exited with 1: test, latest, 1"),
        "postgres exited with 1: ***, latest, 1"
    );
    assert_eq!(secrets.scrub_output("postgres xpostgresx"), "*** ***");
}

#[test]
fn secrets_leave_the_plan_and_whatever_repeats_them() {
    let plan = plan("command", "--sweep cmd=PGPASSWORD=hunter2;psql,true -a name=a -b name=b");
    let environment = [("env.API_TOKEN", "t0ps3cret"), ("env.HOME", "bacon")].map(|(k, v)| (k.into(), v.into()));
    let secrets = Secrets::among(&plan.points, None, &environment);
    assert!(!serde_json::to_string(&secrets.scrub_plan(&plan)).unwrap().contains("hunter2"));
    assert_eq!(secrets.scrub("hunter2, t0ps3cret, bacon"), "***, ***, bacon");
}

#[test]
fn a_variable_that_is_given_as_a_password_is_one() {
    let plan = plan("command", "--set cmd=DB_PASSWORD=$LOGIN --set env.LOGIN=abc");
    let secrets = Secrets::of_points(&plan.points);
    assert_eq!(secrets.scrub_plan(&plan).points[0].keys[0].member(crate::setting::ENV, "LOGIN"), Some(HIDDEN));
    assert_eq!(secrets.scrub_output("refused abc"), "refused ***");
}

#[test]
fn a_credential_is_hidden_in_json_and_in_a_url() {
    let secrets = knowing(&[("API_TOKEN", "Zq1é/+ \\X")]);
    for printed in
        [r"Zq1\u00e9/+ \\X", r"Zq1é/+ \\X", "Zq1%C3%A9%2F%2B%20%5CX", "Zq1%C3%A9/%2B%20%5CX", "Zq1%C3%A9%2F%2B+%5CX"]
    {
        assert_eq!(secrets.scrub_output(&format!("got {printed}.")), "got ***.");
    }
}

#[test]
fn a_shape_across_two_pieces_of_a_credential_hides_both_whole() {
    let secrets = knowing(&[("API_TOKEN", "*@first-half\nsecond-half:ok=")]);
    assert_eq!(secrets.scrub_error("it failed: second-half:ok=*@first-half"), "it failed: ***");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_can_be_scrubbed(parts in prop::collection::vec(
        prop::sample::select(&["password", "--token", "=", ":", " ", "'", "\"", "\\", ",", "é", "a://u:", "@", "mysql -p", "-c", "\n", ";"][..]),
        0..12,
    )) {
        let (text, secrets) = (parts.concat(), knowing(&[("TOKEN", "é\\é")]));
        for scrubbed in [secrets.scrub_output(&text), secrets.scrub_value("mount", &text), secrets.scrub_setting(&text)] {
            prop_assert!(scrubbed == text || Secrets::has_hidden(&scrubbed));
        }
    }
}

#[test]
fn a_parameter_called_name_is_scrubbed_like_any_other() {
    let secrets = Secrets::default();
    assert_eq!(secrets.scrub_value("name", "mysql --password=hunter22"), "mysql --password=***");
    assert_eq!(secrets.scrub_setting("name=with --password off"), "name=with --password off");
}

#[test]
fn a_key_is_recognised_after_a_workload_whose_name_has_dots() {
    assert_eq!(
        Secrets::default().scrub_setting("v1.2.mount=password=a1b2c3,noatime"),
        "v1.2.mount=password=***,noatime"
    );
}
