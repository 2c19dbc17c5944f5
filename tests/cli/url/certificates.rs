//! Certificates that the servers' own clients accept, and that the web's rules would not.

use crate::support::{AS_NOBODY, Place, Ran, eventually, has, has_postgres, is_root, postgres_programs};

/// `own` signs itself, as in PostgreSQL's manual, and `old` is of version 1 before OpenSSL 3.2. `auto` is like the
/// one that MySQL makes for itself. `twin` has the name of `ca`, and another key.
const MAKE: &str = "set -e; ip link set lo up; mkdir s; cd s
new='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -new -x509 -days 365 -nodes -text -out own.crt -keyout own.key -subj /CN=localhost
for name in ca twin; do openssl req -x509 $new -subj /CN=ca -keyout $name.key -out $name.crt; done
openssl req -new $new -subj /CN=localhost -keyout old.key -out old.csr
openssl x509 -req -in old.csr -CA ca.crt -CAkey ca.key -out old.crt
openssl x509 -req -in old.csr -CA ca.crt -CAkey ca.key -days -1 -out expired.crt; cp old.key expired.key
openssl req -x509 $new -subj /CN=MySQL_Server_Auto_Generated_Server_Certificate -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=critical,CA:FALSE -keyout auto.key -out auto.crt
chown -R nobody .";

fn run(place: &Place, url: &str) -> Ran {
    place.sh(&format!("abperf run oltp --set 'url={url}' --dry-run"))
}

#[test]
fn postgres_may_show_the_certificates_of_its_manual() {
    if !(is_root() && has_postgres() && has("openssl")) {
        return;
    }
    let place = Place::isolated();
    let programs = postgres_programs();
    place.sh(&format!("{MAKE}; {AS_NOBODY} {programs}/initdb -D new -U me -A trust --no-sync")).expect(0);
    for (port, name, version) in [(1101, "own", 3), (1102, "old", 3), (1103, "old", 2), (1104, "expired", 3)] {
        let tls = format!(
            "-l -c ssl_cert_file=$PWD/{name}.crt -c ssl_key_file=$PWD/{name}.key -c ssl_max_protocol_version=TLSv1.{version}"
        );
        let start = format!("{AS_NOBODY} {programs}/postgres -D {port} -k $PWD -h 127.0.0.1 -p {port} -F {tls}");
        place.sh(&format!("cd s; cp -a new {port}; {start} >{port}.log 2>&1 &")).expect(0);
        eventually("it is up", || place.sh(&format!("{programs}/pg_isready -h 127.0.0.1 -p {port}")).status == 0);
    }
    let run = |host: &str, options: &str| run(&place, &format!("postgres://me@{host}/postgres?{options}"));
    run("localhost:1101", "sslrootcert=s/own.crt").expect(0);
    run("127.0.0.1:1101", "sslrootcert=s/own.crt&sslmode=verify-ca").expect(0);
    run("127.0.0.1:1101", "sslrootcert=s/own.crt").expect(2).says("not valid for name");
    run("localhost:1101", "sslrootcert=s/ca.crt&sslmode=verify-ca").expect(2).says("TLS failed");
    run("localhost:1101", "sslmode=verify-ca").expect(2).says("TLS failed");
    for host in ["localhost:1102", "localhost:1103"] {
        run(host, "sslrootcert=s/ca.crt&sslmode=verify-full").expect(0);
        run(host, "sslrootcert=s/twin.crt&sslmode=verify-ca").expect(2).says("TLS failed");
    }
    run("localhost:1104", "sslrootcert=s/ca.crt").expect(2).says("xpired");
}

#[test]
fn a_certificate_like_mysqls_own_passes_verify_ca_and_no_check_of_its_name() {
    let tls = "--ssl-cert=$PWD/auto.crt --ssl-key=$PWD/auto.key";
    let servers = has("openssl").then(|| super::mariadb::Servers::start_after(MAKE, &[(3306, tls)]));
    let Some(servers) = servers.flatten() else { return };
    let run = |options: &str| run(&servers.0, &format!("mysql://root@127.0.0.1?{options}"));
    run("ssl-mode=VERIFY_CA&ssl-ca=s/ca.crt").expect(0);
    run("ssl-mode=VERIFY_CA&ssl-ca=s/twin.crt").expect(2).says("TLS failed");
    for mode in ["", "ssl-mode=REQUIRED&", "ssl-mode=VERIFY_IDENTITY&"] {
        run(&format!("{mode}ssl-ca=s/ca.crt")).expect(2).says("not valid for name").says("sslmode=verify-ca");
    }
}
