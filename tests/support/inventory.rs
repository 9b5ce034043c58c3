//! A service whose nodes come from Ansible inventories.

use super::site::Site;

/// Makes `service.yaml` from the inventories. The event `play` runs `books/play.yaml`, and `script` runs `work.sh`.
pub fn from_inventory(site: &Site, inventories: &str) {
    site.run(&format!("rm service.yaml; cuelight inventory {inventories} -o service.yaml")).ok();
    let derived = "derived_from: tosca.nodes.Compute";
    let operations = "interfaces: { Care: { play: books/play.yaml, script: work.sh } }";
    let triggers = ["play", "script"]
        .map(|it| format!("{it}: {{ event: {it}, action: [ call_operation: Care.{it} ] }}"));
    site.write(
        "service.yaml",
        site.read("service.yaml").replace(derived, &format!("{derived}\n    {operations}"))
            + &format!(
                "  policies: [ care: {{ type: tosca.policies.Root, triggers: {{ {} }} }} ]\n",
                triggers.join(", ")
            ),
    );
}
