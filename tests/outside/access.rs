//! Every route against every caller. Being another user needs root.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site};

/// A token of each role, and a wrong one. Then with no tokens: the engine's user, another, and a forwarded request.
/// `+` is let in.
const TABLE: &str = "
    route                         ingest read approve nodes admin wrong own other forwarded
    POST /v1/events               +      403  403     403   +     401   +   +     +
    POST /v1/alertmanager         +      403  403     403   +     401   +   +     +
        POST /v1/hooks/{name}         +      403  403     403   +     401   +   +     +
    POST /v1/grafana                  +      403  403     403   +     401   +   +     +
    PUT /v1/grafana               +      403  403     403   +     401   +   +     +
    GET /metrics                  403    +    +       403   +     401   +   +     +
    GET /v1/nodes                 403    +    +       403   +     401   +   403   403
    GET /v1/nodes/{name}          403    +    +       403   +     401   +   403   403
    GET /v1/nodes/{name}/chart    403    +    +       403   +     401   +   403   403
        GET /v1/policies              403    +    +       403   +     401   +   403   403
    GET /v1/topology                 403    +    +       403   +     401   +   403   403
    GET /v1/status                403    +    +       403   +     401   +   403   403
    GET /v1/session               403    +    +       403   +     401   +   403   403
    GET /v1/why                   403    +    +       403   +     401   +   403   403
    GET /v1/feed                  403    +    +       403   +     401   +   403   403
    GET /v1/history               403    +    +       403   +     401   +   403   403
    GET /v1/decisions             403    +    +       403   +     401   +   403   403
    GET /v1/runs                  403    +    +       403   +     401   +   403   403
    GET /v1/runs/{id}             403    +    +       403   +     401   +   403   403
    POST /v1/runs/{id}/approve    403    403  +       403   +     401   +   403   403
    POST /v1/runs/{id}/reject     403    403  +       403   +     401   +   403   403
    PUT /v1/nodes/{name}          403    403  403     +     +     401   +   403   403
    DELETE /v1/nodes/{name}       403    403  403     +     +     401   +   403   403
    POST /v1/runs/{id}/retry      403    403  403     403   +     401   +   403   403
    POST /v1/runs/{id}/cancel     403    403  403     403   +     401   +   403   403
    POST /v1/pause                403    403  403     403   +     401   +   403   403
    POST /v1/resume               403    403  403     403   +     401   +   403   403
    GET /healthz                  +      +    +       +     +     +     +   +     +
    GET /readyz                   +      +    +       +     +     +     +   +     +
    GET /openapi.json             +      +    +       +     +     +     +   +     +";

const ROLES: [&str; 5] = ["ingest", "read", "approve", "nodes", "admin"];
/// The engine's user, and another. Neither is root.
const USERS: [u32; 2] = [60_001, 60_002];

fn as_user(user: u32) -> String {
    format!("setpriv --reuid {user} --regid {user} --clear-groups")
}

#[test]
fn every_route_lets_in_exactly_its_roles_and_with_no_tokens_only_the_engines_own_user() {
    let site = Site::new(FLEET);
    site.write("tokens", ROLES.map(|it| format!("{it}:{it}:the-token-of-{it}\n")).concat());
    site.run(&format!("cp $(which cuelight) .; chown -R {} .; chmod 755 .", USERS[0])).ok();
    let serve = |flags| {
        let line =
            format!("exec {} ./cuelight serve service.yaml --listen 127.0.0.1:0 {flags}", as_user(USERS[0]));
        Engine::run(&site, &line).when_ready()
    };
    let with = serve("--tokens tokens -p with");
    let without = serve("-p without");
    let ask = |engine: &Engine, user: u32, header: &str, route: &str| {
        let socket = engine.url().replace("http://127.0.0.1:", "/dev/tcp/127.0.0.1/");
        let request =
            format!("{route} HTTP/1.1\\r\\nhost: localhost\\r\\nconnection: close\\r\\n{header}\\r\\n\\r\\n")
                .replace(['{', '}'], "");
        let answer = site
            .run(&format!("{} bash -c 'exec 3<>{socket}; printf \"{request}\" >&3; cat <&3'", as_user(user)))
            .ok();
        let status = &answer[9..12];
        assert!(status != "405" && !(status == "404" && answer.contains("no such route")), "{route}");
        if matches!(status, "401" | "403") { status } else { "+" }.to_owned()
    };
    let description = without.get("/openapi.json").1;
    let mut routes = 0;
    for row in TABLE.lines().skip(2).map(|it| it.split_whitespace().collect::<Vec<_>>()) {
        let route = row[..2].join(" ");
        let by_token = ROLES
            .iter()
            .chain(&["nobody"])
            .map(|it| ask(&with, USERS[1], &format!("authorization: Bearer the-token-of-{it}"), &route));
        let by_user = [(USERS[0], "a: b"), (USERS[1], "a: b"), (USERS[0], "x-forwarded-for: 10.0.0.1")];
        assert_eq!(
            by_token
                .chain(by_user.map(|(user, header)| ask(&without, user, header, &route)))
                .collect::<Vec<_>>(),
            row[2..],
            "{route}"
        );
        assert_eq!(ask(&without, 0, "a: b", &route), "+", "{route}");
        let least =
            if row[7] == "+" { "open" } else { ROLES[row[2..].iter().position(|it| *it == "+").unwrap()] };
        assert_eq!(description["paths"][row[1]][row[0].to_lowercase()]["tags"][0], least, "{route}");
        routes += 1;
    }
    assert_eq!(
        description["paths"]
            .as_object()
            .unwrap()
            .values()
            .map(|it| it.as_object().unwrap().len())
            .sum::<usize>(),
        routes
    );
}
