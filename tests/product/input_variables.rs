//! Inputs from the environment and from files.

use crate::cluster::status;
use crate::support::engine::Engine;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::{IN_SITE, Site};
use crate::support::{assert_has, columns, wait_until};

const SHOP: &str = r#"
node_types:
  Store:
    derived_from: tosca.nodes.Root
    properties: { url: { type: string } }
    attributes: { note: { type: string } }
    interfaces:
      Care:
        operations:
          work:
            implementation: work.sh
            inputs: { url: { get_property: [ SELF, url ] }, token: { get_input: [ api-login, token ] }, size: { get_input: size } }
topology_template:
  inputs:
    password: { type: string, metadata: { cuelight.sensitive: true } }
    api-login: { type: map, entry_schema: string, metadata: { cuelight.sensitive: true } }
    size: { type: integer, default: 1 }
  node_templates:
    db: { type: Store, properties: { url: { concat: [ "pg://app:", { get_input: password }, "@db" ] } } }
  outputs:
    url: { value: { get_property: [ db, url ] } }
  workflows:
    twice:
      inputs: { passed: { type: string } }
      steps:
        first: { target: db, activities: [ call_operation: Care.work ], on_success: [ second ] }
        second: { target: db, activities: [ call_operation: { operation: Care.work, inputs: { token: { get_input: passed } } } ] }
  policies:
    - care:
        type: tosca.policies.Root
        triggers:
          work: { event: work, action: [ call_operation: Care.work ] }
          twice: { event: twice, action: [ inline: { workflow: twice, inputs: { passed: { get_input: password } } } ] }
"#;

const GIVEN: &str = "CUELIGHT_INPUT_PASSWORD_FILE=$PWD/secrets/password CUELIGHT_INPUT_API_LOGIN='{token: walnut-0815}' CUELIGHT_INPUT_SIZE=7";

fn shop() -> Site {
    let site = Site::new(SHOP);
    site.write("secrets/password", "\u{feff}plum-4711\r\n");
    site.write("work.sh", format!("{IN_SITE}echo $url $token $size $(env | grep -c CUELIGHT_INPUT) | tee -a secrets/got; while [ -e hold ]; do sleep 0.02; done"));
    site
}

fn serve(site: &Site, variables: &str, flags: &str) -> Engine {
    Engine::run(site, &format!("{variables} exec cuelight serve --listen 127.0.0.1:0 {flags}"))
}

#[test]
fn a_secret_reaches_its_operation_and_is_in_no_file_and_no_output() {
    let site = shop();
    let nats = Nats::running(NEWEST);
    let flags = format!("--cluster --nats {}", nats.url());
    let mut first = serve(&site, GIVEN, &format!("service.yaml -p a --name a {flags}")).when_ready();
    let mut lacking = serve(&site, "", &format!("-p b --name b {flags}"));
    lacking.wait_for_log("lacks the secret `password`; set CUELIGHT_INPUT_PASSWORD");
    site.cuelight("notify -p a -e work").ok();
    site.write("secrets/password", "plum-9999");
    site.write("hold", "");
    first.post("/v1/events", r#"{"event":"twice"}"#);
    wait_until("the workflow has begun", || site.lines("secrets/got").len() == 2);
    let answers = ["nodes", "history", "topology", "status", "why?event=work"]
        .map(|it| first.get(&format!("/v1/{it}")).1.to_string());
    first.terminate();
    first.wait_for_log("stopping");
    site.run("rm hold").ok();
    first.exit_code();
    assert!(status(&site, &nats.url())[0]["owner"].is_null());
    let second = serve(&site, GIVEN, &format!("-p c {flags}")).when_ready();
    wait_until("it has gone on", || site.lines("secrets/got").len() == 3);
    assert_eq!(
        site.lines("secrets/got"),
        [
            "pg://app:plum-4711@db walnut-0815 7 0",
            "pg://app:plum-9999@db walnut-0815 7 0",
            "pg://app:plum-9999@db plum-9999 7 0"
        ]
    );

    // Commands that only read need no value, and show none if they have it.
    let commands = "info|outputs|outputs -o outputs.yaml|attr get db|query db:url|history -f json|runs|audit|diff|plan|replay|why work db|reload";
    for variables in ["", GIVEN] {
        for command in commands.split('|') {
            site.run(&format!("{variables} cuelight {command} -p c >>said 2>&1")).ok();
        }
    }
    assert_eq!(columns(&site.records("replay -p c"), &["outcome"]), ["fired", "fired"]);
    assert_eq!(site.records("reload -p c")[0]["template"], 1);
    site.write("logs", [first.log(), second.log(), lacking.log(), answers.concat()].concat());
    site.run("cuelight backup -p c backup; rm -r secrets; cuelight package . -t service.yaml -o all.zip; cuelight unpackage all.zip").ok();
    assert_has(&site.read("said"), "pg://app:***@db *** 7");
    let search = format!("grep -rlE 'plum-|walnut-' . {} ", nats.folder().display());
    assert_eq!(site.run(&search).out, "");
    for instance in ["a", "backup", "c"] {
        let database = rusqlite::Connection::open(site.path(&format!("{instance}/cuelight.db"))).unwrap();
        let mut packed = database.prepare("SELECT piece FROM inputs UNION ALL SELECT changes FROM journal UNION ALL SELECT history FROM journal").unwrap();
        let unpacked = packed
            .query_map([], |row| Ok(lz4_flex::decompress_size_prepended(&row.get::<_, Vec<u8>>(0)?).unwrap()))
            .unwrap();
        let text =
            String::from_utf8_lossy(&unpacked.flat_map(Result::unwrap).collect::<Vec<u8>>()).into_owned();
        assert!(text.contains("twice") && !text.contains("plum-") && !text.contains("walnut-"), "{instance}");
    }
}

#[test]
fn what_would_store_it_or_give_it_away_is_refused() {
    let site = shop();
    let url = "{ get_property: [ db, url ] }";
    for (old, new, place) in [
        ("event: work,", "event: work, condition: \"url != 'x'\",".to_owned(), "a condition"),
        ("db: { type: Store,", format!("db: {{ type: Store, attributes: {{ note: {url} }},"), "an attribute"),
        ("    - care:", "    - slow: { type: cuelight.policies.Guard, properties: { cooldown: { get_input: password } } }\n    - care:".to_owned(), "a guard or a timer"),
        ("second: { target: db,", "second: { target: db, filter: [ \"get_input('passed') = 'x'\" ],".to_owned(), "a condition"),
    ] {
        site.write("faulty.yaml", site.read("service.yaml").replace(old, &new));
        assert_has(&site.run(&format!("{GIVEN} cuelight validate faulty.yaml")).refused(), &format!("{place} cannot use a sensitive input"));
    }
    let _engine = serve(&site, GIVEN, "service.yaml").when_ready();
    for selection in ["url matches 'plum'", "get_input('password') != 'x'"] {
        assert_has(
            &site.cuelight(&format!("notify -e work --select \"{selection}\"")).refused(),
            "cannot select by a sensitive value",
        );
    }
    site.write("work.sh", "echo note=$url >$CUELIGHT_OUTPUTS");
    assert_has(&site.cuelight("notify -e work").refused(), "its output `note` holds a secret");
    site.write(
        "marked.yaml",
        site.read("service.yaml")
            .replace("note: { type: string", "note: { metadata: { cuelight.sensitive: true }, type: string"),
    );
    assert_has(&site.cuelight("validate marked.yaml").refused(), "masks only an input");
}

#[test]
fn a_file_of_inputs_goes_first_and_a_faulty_variable_is_named() {
    let site = shop();
    site.write("inputs.yaml", "size: 3");
    let deploy = |more: &str, flags: &str| {
        site.run(&format!("{GIVEN} {more} cuelight deploy service.yaml --adopt {flags}"))
    };
    for (more, cause) in [
        ("CUELIGHT_INPUT_SIZE=many", "CUELIGHT_INPUT_SIZE: "),
        ("CUELIGHT_INPUT_PASSWORD=x", "are set; keep one"),
        ("CUELIGHT_INPUT_PASSWORD_FILE=none", "cannot read none"),
        ("CUELIGHT_INPUT_API_LOGIN=walnut", "does not fit the input's type"),
    ] {
        let said = deploy(more, "").refused();
        assert!(said.contains(cause) && !said.contains("walnut"), "{said}");
    }
    assert_has(&deploy("CUELIGHT_INPUT_SIZ=1", "-i inputs.yaml").err, "did you mean `CUELIGHT_INPUT_SIZE`");
    assert_eq!(site.query("get_input('size')"), "3");
    deploy("", "").ok();
    assert_eq!(site.query("get_input('size')"), "7");
}

#[test]
fn what_is_or_was_sensitive_stays_out_of_listings_packages_and_open_files() {
    let site = shop();
    site.write("inputs.yaml", "{ password: plum-4711, api-login: { token: walnut-0815 } }");
    site.write("work.sh", "echo note=$url >$CUELIGHT_OUTPUTS");
    site.run("rm -r secrets; cuelight deploy service.yaml -i inputs.yaml -p staging; cuelight notify -e work -p staging; cuelight backup -p staging copies/monday").ok();
    site.run("touch outputs.yaml; cuelight outputs -p staging -o outputs.yaml; grep plum outputs.yaml; [ $(stat -c %a outputs.yaml) = 600 ]; rm outputs.yaml").ok();
    assert_has(&site.cuelight("package . -t service.yaml -o all.zip").err, "inputs.yaml is left out");
    assert_eq!(
        site.run("cuelight unpackage all.zip >/dev/null; ls all").ok(),
        "TOSCA-Metadata\nlog.sh\nservice.yaml\nwork.sh\n"
    );
    for change in [
        "true",
        "sed -i 's/plum-4711/pear-1234/' inputs.yaml",
        "sed -i 's/, metadata: { cuelight.sensitive: true }//' service.yaml",
    ] {
        let listed = site.run(&format!("{change}; for command in reload 'attr get db' outputs info diff; do cuelight $command -p staging; done")).ok();
        assert!(
            listed.contains("note: pg://app:***@db")
                && !["plum", "pear", "walnut"].iter().any(|it| listed.contains(it)),
            "{listed}"
        );
    }
    assert_eq!(site.attribute("-p staging db note"), "pg://app:plum-4711@db");
}
