//! An event whose data a careless shell or template would change.

use serde_json::json;

use super::site::{HEAD, Ran, Site};

pub const AWKWARD: &str =
    "it's \"x\" \\n $(echo ran) `echo ran` $HOME\n{{ 6 * 7 }} {% if 1 %}é{% endif %} {# #}\r\n\n";

/// A script and a playbook that keep what they get, on the host at `ADDRESS`.
pub const KEEPERS: &str = "
node_types:
  Box:
    derived_from: tosca.nodes.Compute
    interfaces:
      Care:
        inputs: { text: { $event: [ text ] }, all: { $event: [] }, into: FOLDER }
        operations: { script: keep.sh, playbook: keep.yaml }
topology_template:
  node_templates: { box: { type: Box, attributes: { private_address: ADDRESS } } }
  policies:
    - keep:
        type: tosca.policies.Root
        triggers: { keep: { event: odd, action: [ call_operation: Care.script, call_operation: Care.playbook ] } }
";

fn data() -> String {
    json!({ "text": AWKWARD }).to_string()
}

/// `folder` is on the host, and `setting` goes before the command.
pub fn send_awkward_event(site: &Site, template: &str, folder: &str, setting: &str) -> Ran {
    site.write("service.yaml", format!("{HEAD}{}", template.replace("FOLDER", folder)));
    site.write("data.json", data());
    site.write(
        "keep.sh",
        "printf %s \"$text\" >\"$into/variable\"; cp \"$CUELIGHT_EVENT_FILE\" \"$into/file\"",
    );
    site.write(
        "keep.yaml",
        "- hosts: all
  gather_facts: false
  tasks:
    - copy: { dest: '{{ into }}/input', content: '{{ text }}' }
    - copy: { dest: '{{ into }}/nested', content: '{{ all.text }}' }
    - copy: { dest: '{{ into }}/notification', content: '<{{ notification }}>' }
    - set_stats: { data: { note: '{{ text }}' } }
",
    );
    site.run(&format!("cuelight deploy service.yaml --adopt; {setting} cuelight notify -e odd -n data.json"))
}

#[track_caller]
pub fn assert_kept(read: impl Fn(&str) -> String) {
    assert_eq!(["variable", "input", "nested"].map(&read), [AWKWARD; 3]);
    assert_eq!(["file", "notification"].map(&read), [data(), format!("<{}>", data())]);
}
