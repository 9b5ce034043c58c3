//! NATS servers that want a token, TLS or a credentials file.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{FLEET, Site};

/// With the flags both programs get in, and without them the sidecar does not.
fn check(site: &Site, configuration: &str, flags: &str) -> String {
    site.write("nats.conf", configuration);
    let mut nats = Nats::stopped(NEWEST);
    nats.flags = vec!["-c", site.path("nats.conf").display().to_string().leak()];
    nats.start();
    let url = format!("--nats {}", nats.url());
    let engine = Engine::ready(site, &format!("{url} {flags}"));
    assert_has(&site.run(&format!("notify {url} {flags} -e work --node web-1 --wait")).ok(), "succeeded");
    assert_has(&site.run(&format!("notify {url} -e work")).refused(), "cannot reach NATS");
    engine.log()
}

#[test]
fn a_token_comes_from_a_file_and_is_not_logged() {
    let site = Site::new(FLEET);
    site.write("token", "open-sesame\r\n");
    assert!(
        !check(&site, "authorization { token: open-sesame }", "--nats-token-file token").contains("sesame")
    );
}

#[test]
fn tls_works_with_an_own_authority_and_a_clients_certificate() {
    let site = Site::new(FLEET);
    site.run(
        "make() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -keyout $name.key -out $name.pem \"$@\"; }
        make ca
        for name in server client; do
            make $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
        done",
    )
    .ok();
    let [certificate, key, authority] = ["server.pem", "server.key", "ca.pem"].map(|it| site.path(it));
    let configuration = format!(
        "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {authority:?}, verify: true }}"
    );
    check(&site, &configuration, "--nats-ca ca.pem --nats-cert client.pem --nats-key client.key");
    assert_has(
        &site.cuelight("serve --listen 127.0.0.1:0 --nats 127.0.0.1:1 --nats-ca absent.pem").refused(),
        "cannot read absent.pem",
    );
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "jti": subject.public_key(), "nats": claims });
    let signed = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()))
        .join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_works_as_windows_saves_it() {
    let operator = KeyPair::new_operator();
    let system = KeyPair::new_account();
    let account = KeyPair::new_account();
    let user = KeyPair::new_user();
    let unlimited = |names: &str| names.split(' ').map(|it| (it.to_owned(), json!(-1))).collect::<Value>();
    let limits =
        unlimited("subs data payload conn imports exports mem_storage disk_storage streams consumer");
    let configuration = format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        json!({
            system.public_key(): jwt(&operator, &system, json!({ "type": "account" })),
            account.public_key(): jwt(&operator, &account, json!({ "type": "account", "limits": limits })),
        }),
    );
    let block =
        |name: &str, text: String| format!("-----BEGIN {name}-----\r\n{text}\r\n------END {name}------");
    let site = Site::new(FLEET);
    let token = jwt(&account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
    site.write(
        "user.creds",
        format!(
            "\u{feff}{}\r\n\r\n{}",
            block("NATS USER JWT", token),
            block("USER NKEY SEED", user.seed().unwrap())
        ),
    );
    check(&site, &configuration, "--nats-creds user.creds");
}
