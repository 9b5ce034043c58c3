//! Which host an operation gets. The outside suite runs operations on real ones.

use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns};

const STACK: &str = "
node_types:
  Machine: { derived_from: tosca.nodes.Compute, requirements: [ host: { capability: tosca.capabilities.Compute, occurrences: [ 0, 1 ] } ] }
  Part: { derived_from: tosca.nodes.Root, requirements: [ host: { capability: tosca.capabilities.Node, occurrences: [ 0, 1 ] } ] }
topology_template:
  node_templates:
    metal: { type: Machine, interfaces: { Standard: { create: log.sh, start: { implementation: log.sh, operation_host: SELF } } } }
    vm: { type: Machine, requirements: [ host: metal ], interfaces: { Standard: { create: log.sh } } }
    server: { type: Part, requirements: [ host: vm ], interfaces: { Standard: { create: { implementation: { primary: log.sh, operation_host: CENTRAL } } } } }
    app:
      type: Part
      interfaces: { Standard: { create: log.sh } }
      requirements:
        - host: server
        - dependency:
            node: metal
            relationship:
              type: tosca.relationships.DependsOn
              interfaces: { Configure: { add_target: log.sh, add_source: log.sh, post_configure_source: { implementation: log.sh, operation_host: TARGET } } }
    bucket: { type: Part, interfaces: { Standard: { create: log.sh } } }
";

#[test]
fn the_plan_gives_each_operation_its_host() {
    let site = Site::new(STACK);
    let steps: Vec<_> =
        site.records("plan service.yaml").into_iter().filter(|it| it["is_implemented"] == true).collect();
    assert_eq!(
        columns(&steps, &["entity", "operation", "host"]),
        [
            "metal Standard.create ORCHESTRATOR",
            "metal Standard.start metal",
            "bucket Standard.create ORCHESTRATOR",
            "vm Standard.create metal",
            "server Standard.create ORCHESTRATOR",
            "app Standard.create vm",
            "app.dependency Configure.post_configure_source metal",
            "app.dependency Configure.add_target vm",
            "app.dependency Configure.add_source metal",
        ]
    );
    assert_has(
        &site.cuelight("plan service.yaml").ok(),
        "vm hosts app; after metal Standard.start, server Standard.start",
    );
    assert!(!site.path(".cuelight").exists());
}

#[test]
fn a_host_without_a_sound_address_is_an_error() {
    let site = Site::new(STACK);
    assert_has(&site.cuelight("deploy service.yaml").refused(), "its host `metal` has no address");
    assert_eq!(site.lines("acts"), ["metal Standard.create", "bucket Standard.create"]);
    site.cuelight("attr set metal private_address -oProxyCommand=true").ok();
    assert_has(&site.cuelight("deploy --resume").refused(), "is no host name or IP address");
}

#[test]
fn a_missing_program_is_named_with_how_to_get_it() {
    let site = Site::adopted(&FLEET.replace("restart: log.sh", "restart: play.yaml"));
    site.write("play.yaml", "[]");
    site.cuelight("attr set web-1 private_address 127.0.0.1").ok();
    let without_programs = |event| {
        site.run(&format!(
            "program=$(command -v cuelight); PATH=/nowhere $program notify --node web-1 {event}"
        ))
        .refused()
    };
    assert_has(&without_programs("-e work"), "openssh-client");
    assert_has(&without_programs("-e restart --set web-1.cpu=99"), "pip install ansible-core");
}

#[test]
fn a_script_finds_its_dependencies_beside_itself() {
    let site =
        Site::adopted(&FLEET.replace(
            "work: work.sh",
            "work: { implementation: bin/work.sh, dependencies: [ lib/words.sh ] }",
        ));
    site.write("lib/words.sh", "word=found");
    site.write(
        "bin/work.sh",
        ". ./words.sh; . \"$(dirname \"$0\")/words.sh\"; echo note=$word >\"$CUELIGHT_OUTPUTS\"",
    );
    site.cuelight("notify -e work --node web-1").ok();
    assert_eq!(site.attribute("web-1 note"), "found");
    site.run("rm lib/words.sh").ok();
    assert_has(&site.cuelight("notify -e work --node web-1").refused(), "lib/words.sh");
}
