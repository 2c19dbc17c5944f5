//! `oltp` on servers that abperf did not start. Each test has a network of its own.

mod certificates;
mod mariadb;
mod postgres;

use nix::sys::signal::Signal;

use crate::support::{
    AS_NOBODY, Place, assert_holds, eventually, has, has_postgres, is_root, postgres_programs, primaries, signal,
};

const PASSWORD: &str = "hunter2-x";
/// Each kind of statement, from clients that get in each other's way. A write follows a COMMIT.
const SUITE: &str =
    "--set tests=load,update-one,delete,read-write,random-points,insert --set range=100 --set clients=4";
const CERTIFICATES: &str = "set -e; ip link set lo up; mkdir server; cd server
for name in ca other; do openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=$name -keyout $name.key -out $name.pem; done
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
chown -R nobody .";

/// A running server, and a shell command that lists its schemas.
struct Existing {
    place: Place,
    url: String,
    schemas: String,
}

impl Existing {
    fn start(url: &str, script: &str, schemas: &str) -> Self {
        let place = Place::isolated();
        place.sh(&format!("{CERTIFICATES}\n{script}")).expect(0);
        eventually("the server is up", || place.sh(schemas).status == 0);
        Self { place, url: url.into(), schemas: schemas.into() }
    }

    fn command(&self, url: &str, keys: &str) -> String {
        format!("oltp --set 'url={url}' --set dir=data --set rows=300 --set trial=30ms {keys}")
    }

    fn has_own_schema(&self) -> bool {
        self.place.sh(&self.schemas).expect(0).stdout.contains("abperf_")
    }

    fn is_used_and_left_as_it_was(&self) {
        let keys = "--set tests=delete,read-only --vary clients=1,3 --rounds 2 -o results";
        let ran = self
            .place
            .sh(&format!("abperf run {}", self.command(&self.url, keys)))
            .expect(0)
            .says("rounds shared a server");
        let saved = String::from_utf8_lossy(&std::fs::read(self.place.path("results")).unwrap()).into_owned();
        assert!(!format!("{}{}{saved}", ran.stdout, ran.stderr).contains(PASSWORD) && !self.has_own_schema());

        self.place.sh("rm results").expect(0);
        let mut run = self.place.start(&self.command(&self.url, "--set tests=point-query --rounds 100000"));
        eventually("its schema is there", || self.has_own_schema());
        for (pid, _) in self.place.processes().iter().filter(|(_, name)| name.starts_with("abperf")) {
            assert!(!std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default().contains(PASSWORD));
        }
        signal(run.id() as i32, Signal::SIGKILL);
        run.wait().unwrap();
        eventually("its schema is gone", || !self.has_own_schema());

        let refused = |url: &str, keys| self.place.sh(&format!("abperf run {}", self.command(url, keys))).expect(2);
        refused(&self.url, "-b db.work_mem=1").says("does not change a server that it did not start");
        assert!(!refused(&self.url.replace(PASSWORD, "wrong-one"), "").says("url: error").stderr.contains("wrong-one"));
    }

    /// The trials are far too short to come to the server's `event`.
    fn says_what_its_writes_have_not_met(&self, event: &str) {
        let keys = "--set tests=insert -b name=again --rounds 2 --fail-if-worse 50% --format json";
        let report = self.place.sh(&format!("abperf run {}", self.command(&self.url, keys))).expect(4).json();
        let comparison = primaries(&report).next().unwrap();
        assert_eq!(comparison["verdict"], "unknown");
        assert_holds(&comparison["reasons"], &format!("again is not steady: it was not measured through {event}"));
    }

    fn checks_certificates(&self) {
        let run = |url: String| {
            self.place.sh(&format!(
                "abperf run {}",
                self.command(&url, "--set tests=read-only --vary clients=1,3 --rounds 1")
            ))
        };
        run(format!("{}?sslrootcert=server/ca.pem", self.url)).expect(0);
        run(format!("{}?sslrootcert=server/other.pem", self.url)).expect(2).says("UnknownIssuer");
        run(format!("{}?sslmode=require", self.url)).expect(2).says("UnknownIssuer");
        run(format!("{}?sslrootcert=server/ca.pem", self.url.replace("localhost", "127.0.0.1")))
            .expect(2)
            .says("not valid for name");
    }
}

#[test]
fn an_existing_mariadb() {
    if !(is_root() && has("mariadbd") && has("openssl")) {
        return;
    }
    let script = format!(
        "echo \"GRANT ALL ON *.* TO me@localhost IDENTIFIED BY '{PASSWORD}';\" >init.sql
        {AS_NOBODY} mariadb-install-db --no-defaults --datadir=$PWD/db --tmpdir=$PWD --skip-test-db --debug-no-sync
        {AS_NOBODY} mariadbd --no-defaults --datadir=$PWD/db --tmpdir=$PWD --socket=$PWD/socket --bind-address=127.0.0.1 \
            --init-file=$PWD/init.sql --ssl-cert=$PWD/cert.pem --ssl-key=$PWD/key.pem >log 2>&1 &"
    );
    let schemas = format!("mariadb --no-defaults -h 127.0.0.1 -u me -p{PASSWORD} -e 'SHOW DATABASES'");
    let server = Existing::start(&format!("mysql://me:{PASSWORD}@localhost"), &script, &schemas);
    server.is_used_and_left_as_it_was();
    server.says_what_its_writes_have_not_met("a wrap of the");
    server.checks_certificates();
}

#[test]
fn an_existing_postgres() {
    if !(is_root() && has_postgres() && has("openssl")) {
        return;
    }
    let programs = postgres_programs();
    let script = format!(
        "echo {PASSWORD} >password
        {AS_NOBODY} {programs}/initdb -D db -U me -A scram-sha-256 --pwfile password --no-sync
        {AS_NOBODY} {programs}/postgres -D db -k $PWD -h 127.0.0.1 -l -c ssl_cert_file=$PWD/cert.pem \
            -c ssl_key_file=$PWD/key.pem >log 2>&1 &"
    );
    let schemas = format!("PGPASSWORD={PASSWORD} {programs}/psql -h 127.0.0.1 -U me postgres -c '\\dn'");
    let server = Existing::start(&format!("postgres://me:{PASSWORD}@localhost/postgres"), &script, &schemas);
    server.is_used_and_left_as_it_was();
    server.says_what_its_writes_have_not_met("a checkpoint");
    server.checks_certificates();
}
