//! Sensitive inputs, and the privacy of the instance.

use crate::support::assert_has;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{FLEET, Site};

const TEMPLATE: &str = "
node_types:
  Db:
    attributes: { dsn: { type: string }, port: { type: integer }, key: { type: string, default: from-a-vault } }
    interfaces:
      Care:
        inputs:
          password: { type: string, default: { get_input: password } }
          key: { type: string, default: { get_attribute: [ SELF, key ] }, metadata: { cuelight.sensitive: 'true' } }
        operations: { work: work.sh, misuse: log.sh }
topology_template:
  inputs:
    password: { type: string, constraints: [ min_length: 12 ], metadata: { cuelight.sensitive: true } }
  node_templates: { db: { type: Db } }
  policies:
    - care:
        type: tosca.policies.Root
        triggers:
          work: { event: work, action: [ call_operation: Care.work, call_operation: Care.misuse ] }
          test: { event: cuelight.attribute.dsn, condition: \"dsn = get_input(password)\", action: [] }
";

#[test]
fn a_sensitive_input_reaches_its_operation_and_nothing_else() {
    let site = Site::new(TEMPLATE);
    site.write("inputs.yaml", "password: hunter2/\"hunter2\"");
    site.write("log.sh", "echo \"port=$password\" >$CUELIGHT_OUTPUTS");
    site.write(
        "work.sh",
        r#"printf %s "$password" >received; echo "using $password and $key"
        python3 -c 'import json, os, urllib.parse as u; p = os.environ["password"]; print(json.dumps(p), u.quote(p, safe=""))'
        yes "$password" | head -c 200000
        printf 'dsn=%070d%s\n' 0 "$password" >$CUELIGHT_OUTPUTS"#,
    );
    let engine = Engine::ready(&site, "-i inputs.yaml");
    let mut said = site.cuelight("notify -e work --verbose").refused();
    assert_eq!(site.read("received"), "hunter2/\"hunter2\"");
    assert!(said.contains("using *** and ***") && !said.contains("vault"), "{said}");
    site.write("other.yaml", "password: hunter2-the-second");
    said +=
        &site.run("cuelight history -f json; cuelight info; cuelight diff service.yaml -i other.yaml").ok();
    said.extend(["/v1/nodes", "/v1/runs", "/v1/decisions"].map(|path| engine.get(path).1.to_string()));
    said += &engine.log();
    for slip in ["password: hunter2", "{ password: hunter2-the-second, pasword: 1 }", "password: 'hunter2"] {
        site.write("other.yaml", slip);
        said += &site.cuelight("validate service.yaml -i other.yaml").refused();
    }
    assert_has(&said, "an output was refused");
    let leak = said.find("hunt").map(|at| said[at..].chars().take(200).collect::<String>());
    assert_eq!(leak, None);
}

#[test]
fn the_instance_is_private_even_in_a_folder_that_was_not() {
    let site = Site::new(FLEET);
    site.run("umask 022; mkdir open; chmod 755 .; cuelight deploy service.yaml -p open; cuelight deploy service.yaml -p .").ok();
    assert_eq!(site.run("stat -c %a open . cuelight.db running").ok(), "700\n755\n600\n700\n");
}

#[test]
fn a_secret_is_masked_in_the_spellings_of_shells_python_and_ansible() {
    let site = Site::new(&TEMPLATE.replace("misuse: log.sh", "misuse: play.yaml"));
    site.write("inputs.yaml", "password: \"hunter2's wört/\\\"hunter2\\\"\"");
    site.write(
        "work.sh",
        r#"set -x; echo "Basic $(printf 'me:%s' "$password" | base64)"; printf '%q\n' "$password"
        python3 -c 'import html, json, os, urllib.parse as u; p = os.environ["password"]
print(json.dumps(json.dumps(p)), u.quote(p), u.urlencode({"p": p}), repr(p), p.encode(), html.escape(p))'"#,
    );
    site.write("play.yaml", "- { hosts: all, gather_facts: false, tasks: [ command: { argv: [ 'false', '{{ {\"p\": password} | to_json }}' ] } ] }");
    site.cuelight("deploy service.yaml -i inputs.yaml --adopt").ok();
    let said = site.cuelight("notify -e work --verbose").refused() + &site.cuelight("history -f json").ok();
    assert!(said.contains("Basic") && said.contains("non-zero return code"), "{said}");
    assert!(!said.contains("hunter") && !said.contains("aHVudGVy"), "{said}");
}

#[test]
fn an_operation_inherits_none_of_the_engines_credentials() {
    let site = Site::new(FLEET);
    let mut nats = Nats::stopped(NEWEST);
    nats.flags = vec!["--auth", "hunter2-of-nats"];
    nats.start();
    site.write("work.sh", "env >seen; echo $CUELIGHT_TOKEN");
    let variables = format!(
        "CUELIGHT_NATS={} CUELIGHT_NATS_TOKEN=hunter2-of-nats CUELIGHT_TOKENS=a:admin:hunter2-of-the-api \
         CUELIGHT_GRAFANA_SECRET=hunter2-of-grafana CUELIGHT_TOKEN=meant-for-its-scripts",
        nats.url()
    );
    let _engine =
        Engine::run(&site, &format!("{variables} exec cuelight serve service.yaml --listen 127.0.0.1:0"))
            .when_ready();
    assert_has(&site.cuelight("notify -e work --node web-1 --verbose").err, "| ***");
    let seen = site.read("seen");
    assert!(
        seen.contains("meant-for-its-scripts") && !seen.contains("hunter2") && !seen.contains("nats://"),
        "{seen}"
    );
}

#[test]
fn event_text_cannot_drive_a_terminal() {
    let site =
        Site::new(&FLEET.replace("event: work", "event: work\n            condition: event:text != 'a'"));
    site.write("data.json", r#"{"text":"\u001b[2J\u009b2J\u001b]0;title\u0007\u202e"}"#);
    site.write(
        "work.sh",
        "python3 -c 'import json, sys; print(json.load(sys.stdin)[\"text\"])' <$CUELIGHT_EVENT_FILE; exit 1",
    );
    let engine = Engine::ready(&site, "");
    engine.post("/v1/events", r#"{"event":"\u001b[2J"} {"event":"work","nodes":["\u001b[2J"]}"#);
    let mut said = site.cuelight("notify -e work --node web-1 -n data.json --verbose").refused();
    let run = site.history("run")[0]["id"].clone();
    for format in ["text", "json", "yaml"] {
        said += &site
            .run(&format!(
                "for it in history 'runs show '{run} 'why work'; do cuelight $it -f {format}; done"
            ))
            .ok();
    }
    said += &engine.log();
    assert!(said.contains("[2J") && !said.contains(['\u{1b}', '\u{9b}', '\u{7}', '\u{202e}']), "{said:?}");
}
