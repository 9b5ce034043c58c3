//! The event that the end of an event's last run raises.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site};
use crate::support::wait_until;

fn site() -> Site {
    let trigger = |name: &str, condition: &str| {
        let inputs =
            format!("{{ verdict: {name}, runs: {{ $event: runs }}, nodes: {{ $event: failed_nodes }} }}");
        format!(
            "{name}: {{ event: 'cuelight.handled.>', condition: {condition}, action: [ tell: {{ implementation: tell.sh, inputs: {inputs} }} ] }}"
        )
    };
    let triggers =
        [trigger("good", "$all_handlers_succeeded"), trigger("bad", "{ $any_handler_failed: [] }")]
            .join(", ");
    let site = Site::new(&format!(
        "{FLEET}    - after: {{ type: tosca.policies.Root, targets: [ web-1 ], triggers: {{ {triggers} }} }}"
    ));
    site.write("tell.sh", "echo \"$verdict $runs $nodes\" >>told");
    site.cuelight("deploy service.yaml --adopt").ok();
    site
}

#[test]
fn it_is_raised_once_with_the_results_of_all_the_runs() {
    let site = site();
    site.cuelight("notify -e work").ok();
    site.write("work.sh", "[ $CUELIGHT_NODE != web-2 ]");
    site.cuelight("notify -e work").refused();
    // No condition holds, so no run starts.
    site.cuelight("notify -e cpu.high").ok();
    assert_eq!(site.lines("told"), ["good 3 []", r#"bad 3 ["web-2"]"#]);
}

#[test]
fn the_results_so_far_outlive_a_crash() {
    let site = site();
    site.write(
        "work.sh",
        "echo $CUELIGHT_NODE >>acts; case $CUELIGHT_NODE in web-1) exit 1;; web-2) sleep 60;; esac",
    );
    let engine = Engine::ready(&site, "--workers 1");
    engine.post("/v1/events", r#"{"event":"work"}"#);
    wait_until("the second run is under way", || site.lines("acts").len() == 2);
    drop(engine);
    let _engine = Engine::ready(&site, "");
    wait_until("the last run has ended", || site.read("told").ends_with('\n'));
    assert_eq!(site.lines("told"), [r#"bad 3 ["web-1","web-2"]"#]);
}
