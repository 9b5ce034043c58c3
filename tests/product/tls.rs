//! The API's own TLS, and nginx in front of it.

use std::process::Stdio;

use crate::support::engine::{Engine, answer, client};
use crate::support::nats::{free_port, tool};
use crate::support::site::{FLEET, Site, guarded};
use crate::support::{assert_has, columns, wait_until};

/// Writes `NAME.pem` and `NAME.key`.
pub fn make_certificate(site: &Site, name: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.write(&format!("{name}.pem"), made.cert.pem());
    site.write(&format!("{name}.key"), made.signing_key.serialize_pem());
}

#[test]
fn a_certificate_is_renewed_without_a_restart_and_a_faulty_one_changes_nothing() {
    let site = Site::new(FLEET);
    ["old", "new"].iter().for_each(|it| make_certificate(&site, it));
    for (flags, cause) in [
        ("--tls-cert old.pem --tls-key new.key", "the key is not its own"),
        ("--tls-cert old.key --tls-key old.key", "holds no certificate"),
        ("--tls-cert old.pem --tls-key old.pem", "holds no private key"),
        ("--tls-cert none.pem --tls-key old.key", "cannot read none.pem"),
    ] {
        assert_has(&site.cuelight(&format!("serve service.yaml {flags}")).refused(), cause);
        assert!(!site.path(".cuelight").exists());
    }
    site.run(r"(printf '\357\273\277'; sed 's/$/\r/' old.pem) >api.pem; cp old.key api.key").ok();
    let mut engine = Engine::ready(&site, "--tls-cert api.pem --tls-key api.key");
    let url = engine.url();
    let trusts = |name: &str| {
        site.run(&format!("SSL_CERT_FILE={name}.pem notify --url {url} -e work")).code == Some(0)
    };
    assert_eq!([trusts("old"), trusts("new")], [true, false]);
    site.run(&format!("notify --url {} -e work", url.replace("https", "http"))).refused();
    site.run("cp new.pem api.pem").ok();
    engine.wait_for_log("stays in force");
    assert!(trusts("old"));
    site.run("cp new.key api.key").ok();
    wait_until("it has the new one", || trusts("new"));
}

/// It names the person by their login, and connects to the engine from 127.0.0.2.
fn start_nginx(site: &Site, engine: &Engine, port: u16) -> impl Drop + use<> {
    struct Nginx(std::process::Child);
    impl Drop for Nginx {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path nginx;"))
        .concat();
    site.write("people", "ada:{PLAIN}her-password\n");
    site.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; location / {{
            auth_basic cuelight; auth_basic_user_file people; proxy_pass {}; proxy_bind 127.0.0.2;
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_set_header X-Forwarded-User $remote_user;
            proxy_set_header Authorization 'Bearer the-token-of-the-proxy'; }} }} }}",
            engine.url()
        ),
    );
    let line = format!("exec {} -p $PWD -c $PWD/nginx.conf -e stderr", tool("nginx").display());
    let nginx = Nginx(site.command(&line).stderr(Stdio::inherit()).spawn().unwrap());
    wait_until("nginx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    nginx
}

#[test]
fn a_person_is_named_by_a_trusted_proxy_and_by_nobody_else() {
    let site = Site::new(&guarded("approval: true"));
    let port = free_port();
    let public = format!("http://127.0.0.1:{port}");
    site.write("tokens", "proxy:approve:the-token-of-the-proxy");
    let engine = Engine::ready(
        &site,
        &format!(
            "--tokens tokens --identity-header X-Forwarded-User --trusted-proxy 127.0.0.2 --public-url {public}"
        ),
    );
    let _nginx = start_nginx(&site, &engine, port);
    site.cuelight("notify -e work").ok();
    let runs = columns(&site.records("runs --awaiting"), &["id"]);
    let approve = |url: &str, run: &str| {
        client().post(format!("{url}/v1/runs/{run}/approve")).header("x-forwarded-user", "someone")
    };
    let through =
        answer(approve(&public, &runs[0]).header("origin", &public).basic_auth("ada", Some("her-password")));
    let past = answer(approve(&engine.url(), &runs[1]).bearer_auth("the-token-of-the-proxy"));
    assert_eq!([through, past].map(|it| it.1["interventions"][0]["by"].clone()), ["ada", "proxy"]);
    assert_has(
        &site.cuelight("audit --by ada").ok(),
        "ada (the API, from 127.0.0.2, with the token `proxy`)  approve run",
    );
}

#[test]
fn with_no_tokens_a_proxy_can_only_send_events_and_read_metrics() {
    let site = Site::new(FLEET);
    let port = free_port();
    let engine = Engine::ready(&site, "");
    let _nginx = start_nginx(&site, &engine, port);
    let statuses = [("POST", "/v1/events"), ("GET", "/metrics"), ("GET", "/v1/nodes"), ("POST", "/v1/pause")]
        .map(|(method, path)| {
            let request = client().request(method.parse().unwrap(), format!("http://127.0.0.1:{port}{path}"));
            answer(request.basic_auth("ada", Some("her-password")).body(if path == "/v1/events" {
                r#"{"event":"work"}"#
            } else {
                ""
            }))
            .0
        });
    assert_eq!(statuses, [202, 200, 403, 403]);
}
