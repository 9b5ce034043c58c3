//! xOpera's own scripts and examples, as `scripts/install-xopera` leaves them.

use serde_json::Value;

use crate::support::site::{FLEET, Ran, Site};
use crate::support::{ROOT, assert_has};

/// A scratch copy of a folder of xOpera's source, as `here`.
fn copy_of(folder: &str) -> Site {
    let site = Site::new("");
    site.run(&format!("cp -r '{ROOT}/.tools/xopera/source/{folder}' here")).ok();
    site
}

/// With `opera` on the path, and the Ansible that its playbooks were written for.
fn run(site: &Site, line: &str) -> Ran {
    site.run(&format!("cd here; PATH='{ROOT}/.tools/xopera/bin':$PATH; {line}"))
}

macro_rules! scripts {
    ($($name:ident: $folder:literal $setting:literal,)*) => {$(
        #[test]
        fn $name() {
            run(&copy_of($folder), concat!($setting, " bash runme.sh cuelight")).ok();
        }
    )*};
}

scripts! {
    its_script_for_the_examples_passes: "examples" "",
    its_script_for_the_commands_passes: "tests/integration/cli_commands" "",
    its_script_for_compare_passes: "tests/integration/compare" "",
    its_script_for_concurrency_passes: "tests/integration/concurrency" "",
    its_script_for_tosca_2_0_passes: "tests/integration/hello_world_tosca_2_0" "",
    its_script_for_the_types_passes: "tests/integration/misc_tosca_types" "CUELIGHT_INSTANCE_PATH=.opera",
    its_script_for_notify_passes: "tests/integration/notify" "",
}

#[test]
fn outputs_are_those_of_xopera_before_and_after_a_takeover() {
    // xOpera 0.7.0 cannot deploy its other two examples with outputs.
    for example in ["artifacts", "attribute_mapping", "intrinsic_functions", "outputs"] {
        let site = copy_of(&format!("examples/{example}"));
        let outputs = |line: &str| serde_json::from_str::<Value>(&run(&site, line).ok()).unwrap();
        let theirs = outputs("opera deploy service.yaml >&2; opera outputs -f json");
        assert_ne!(theirs.as_object().unwrap().len(), 0);
        assert_eq!(outputs("cuelight outputs -f json"), theirs, "{example}, taken over");
        assert_eq!(
            outputs("cuelight deploy -p own service.yaml >&2; cuelight outputs -p own -f json"),
            theirs,
            "{example}"
        );
    }
}

#[test]
fn a_service_that_xopera_deployed_is_notified_and_undeployed() {
    let site = copy_of("examples/hello");
    site.write(
        "here/service.yaml",
        "tosca_definitions_version: tosca_simple_yaml_1_3
interface_types:
  Care: { derived_from: tosca.interfaces.Root, operations: { restart: {} } }
node_types:
  App:
    derived_from: tosca.nodes.Root
    attributes: { token: { type: string, default: none } }
    interfaces:
      Standard:
        inputs: { log: { type: string, value: { get_input: log } }, old: { type: string, value: { get_attribute: [ SELF, token ] } } }
        operations: { create: note.yaml, delete: note.yaml }
      Care:
        type: Care
        inputs: { log: { type: string, value: { get_input: log } }, old: { type: string, value: { get_attribute: [ SELF, token ] } } }
        operations: { restart: note.yaml }
topology_template:
  inputs: { log: { type: string } }
  node_templates: { app: { type: App } }
  policies:
    - heal:
        type: tosca.policies.Root
        targets: [ app ]
        triggers: { restart: { event: down, action: [ call_operation: Care.restart ] } }
",
    );
    site.write("here/inputs.yaml", format!("log: {}", site.path("acts").display()));
    site.write("here/note.yaml", "- { hosts: all, gather_facts: false, tasks: [ shell: 'echo {{ old }} >>{{ log }}', set_stats: { data: { token: '{{ old }}+' } } ] }");
    let its_files = || run(&site, "cd .opera; sha256sum root_file inputs instances/*").ok();
    run(&site, "opera deploy -i inputs.yaml service.yaml").ok();
    let before = its_files();
    let said =
        run(&site, "cuelight deploy; cuelight notify -e restart; cuelight undeploy; cuelight info").ok();
    assert_eq!(site.lines("acts"), ["none", "none+", "none++"], "{said}");
    assert!(said.contains("status: undeployed") && !site.path("here/.cuelight").exists(), "{said}");
    assert_eq!(its_files(), before);
}

/// xOpera brings Ansible 2.15, which evaluates the keys of a map.
#[test]
fn a_key_from_an_event_is_no_template_to_an_older_ansible() {
    let operation = "work: { implementation: work.yaml, inputs: { counts: { $event: [] } } }";
    let site = Site::adopted(&FLEET.replace("work: work.sh", operation));
    site.write("work.yaml", "- { hosts: all, gather_facts: false, tasks: [ set_stats: { data: { note: \"{{ counts | join(',') }}\" } } ] }");
    let send = |path: &str, key: &str| {
        site.write("data.json", format!(r#"{{"{key}":3}}"#));
        site.run(&format!("PATH={path}$PATH cuelight notify -e work --node web-1 -n data.json"))
    };
    let older = format!("{ROOT}/.tools/xopera/bin:");
    send(&older, "/cart").ok();
    assert_eq!(site.attribute("web-1 note"), "/cart");
    assert_has(&send(&older, "{{ 6 * 7 }}").refused(), "looks like a template");
    send("", "{{ 6 * 7 }}").ok();
    assert_eq!(site.attribute("web-1 note"), "{{ 6 * 7 }}");
}
