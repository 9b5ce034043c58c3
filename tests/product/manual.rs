//! The manual's templates and links, and the schema.

use std::path::PathBuf;

use regex::Regex;

use crate::support::assert_has;
use crate::support::manual::{blocks, files, page};
use crate::support::nats::free_port;
use crate::support::prometheus::alertmanager;
use crate::support::schema::checker;
use crate::support::site::{FLEET, HEAD, Site, guarded};

/// What the manual's fragments speak of. Each takes the place of one of the comments.
const SURROUNDINGS: &str = "tosca_definitions_version: tosca_simple_yaml_1_3
#top
node_types:
  Application: { derived_from: tosca.nodes.Root }
  Server:
    properties:
      site: { type: string, default: eu }
      #property
    attributes: { cpu: { type: float }, heat: { type: float } }
    interfaces:
      Standard: { operations: { start: start.sh, stop: stop.sh } }
      Care: { operations: { restart: restart.sh } }
      Watch:
        operations:
          page: page.sh #operation
topology_template:
  #topology
  node_templates: { web: { type: Server }, db: { type: Server }, found: { type: Compute } }
  groups: { web-tier: { type: tosca.groups.Root, members: [ web ] } }
  policies:
    #policy
    - fleet:
        type: cuelight.policies.Discovery
        targets: [ found ]
        properties:
          file: targets.json
          #mapping
    - guard:
        type: cuelight.policies.Guard
        targets: [ Server ]
        #guard
        triggers:
          #trigger
          check:
            event: check
            action: []
            #condition
";

fn pages() -> Vec<(PathBuf, String)> {
    files("{*.md,docs/*.md,policies/README.md}")
}

/// Its first key says where a fragment belongs. `None` for what is no part of a template.
fn whole_template(block: &str) -> Option<String> {
    let (place, fragment) = match block.split(':').next().unwrap() {
        "tosca_definitions_version" => return Some(block.to_owned()),
        "receivers" | "template" => return None,
        "relationship_types" => ("#top\n", block),
        "inputs" | "workflows" => ("#topology", block),
        "policies" => ("#policy", block.split_once('\n').unwrap().1),
        "properties" => ("#guard", block),
        "when" => ("#mapping", block),
        "condition" => ("#condition", block),
        "backends" => ("#property", block),
        _ if block.starts_with("- ") => ("#policy", block),
        _ if block.contains("event:") => ("#trigger", block),
        _ => ("page: page.sh #operation", block),
    };
    let (before, after) = SURROUNDINGS.split_once(place).unwrap();
    let indent = format!("\n{}", before.rsplit('\n').next().unwrap());
    let own_indent = &fragment[..fragment.len() - fragment.trim_start().len()];
    let lines: Vec<&str> = fragment.lines().map(|it| it.strip_prefix(own_indent).unwrap()).collect();
    Some(format!("{before}{}\n{after}", lines.join(&indent)))
}

#[test]
fn every_template_and_fragment_fits_the_schema_and_decides_its_events() {
    let check = checker("");
    let script = Regex::new(r"[\w/]+\.(sh|yml)").unwrap();
    let mut count = 0;
    for (path, page) in pages() {
        for template in blocks(&page, "yaml").filter_map(whole_template) {
            println!("{}:\n{template}", path.display());
            assert_eq!(check(&template).unwrap(), None);
            let site = Site::new(&template);
            script.find_iter(&template).for_each(|name| site.write(name.as_str(), ""));
            site.write("inventory", "web-1\n");
            let inputs = "CUELIGHT_INPUT_CHAT=http://127.0.0.1:1/ CUELIGHT_INPUT_TOKEN=a-token CUELIGHT_INPUT_PASSWORD=a-password";
            site.run(&format!("{inputs} cuelight deploy service.yaml --adopt")).ok();
            for trigger in site.records("graph")[0]["triggers"].as_array().unwrap() {
                let name = trigger["name"].as_str().unwrap();
                site.run(&format!("{inputs} cuelight notify --dry-run -t {name}")).ok();
            }
            count += 1;
        }
    }
    assert!(count >= 25, "{count}");
}

#[test]
fn the_policy_test_in_the_manual_passes() {
    let site = Site::of_example("starter");
    site.write("inputs.yaml", "{}");
    site.write("service.test.yaml", blocks(&page("testing"), "yaml").next().unwrap());
    assert_has(&site.cuelight("test").ok(), "1 test, 0 failed");
}

#[test]
fn alertmanager_takes_the_receiver_in_the_manual() {
    let site = Site::new("");
    let page = page("alerts");
    site.write(
        "alertmanager.yml",
        format!("route: {{ receiver: cuelight }}\n{}", blocks(&page, "yaml").next().unwrap()),
    );
    let port = free_port();
    let _server = alertmanager(&site, port);
    let receivers = format!("curl -sf --noproxy '*' http://127.0.0.1:{port}/api/v2/receivers");
    crate::support::wait_until("it has the receiver", || site.run(&receivers).out.contains("cuelight"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([\w./-]*)(#[\w-]+)?\)").unwrap();
    let mut broken = Vec::new();
    let anchor = |line: &str| {
        let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        format!("#{}", words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), ""))
    };
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let text = std::fs::read_to_string(&target).unwrap_or_default();
            let has_heading = found.get(2).is_none_or(|it| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == it.as_str())
            });
            broken.extend(
                (!target.exists() || !has_heading).then(|| format!("{}: {}", path.display(), &found[0])),
            );
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_schemas_accept_the_examples_and_find_typing_errors() {
    let templates = checker("");
    let tests = checker("--tests");
    for (path, text) in files("policies/*/service*.yaml") {
        let fault =
            if path.to_string_lossy().ends_with(".test.yaml") { tests(&text) } else { templates(&text) };
        assert_eq!(fault.unwrap(), None, "{}", path.display());
    }
    let acting = |activity| FLEET.replace("call_operation: Care.work", activity);
    for (template, is_right) in [
        (guarded("rate_limit: { get_input: limit }, mode: shadow"), true),
        (acting("verify: { implementation: own.sh }"), true),
        (guarded("cooldwn: 5 m"), false),
        (guarded("mode: dry"), false),
        (guarded("rate_limit: { count: 1, pre: 1 h }"), false),
        (acting("verify: { condition: up, whithin: 1 m }"), false),
    ] {
        assert_eq!(templates(&format!("{HEAD}{template}")).unwrap().is_none(), is_right, "{template}");
    }
    assert_has(&tests("tests: [ { name: a, steps: [ { expct: [] } ] } ]").unwrap().unwrap(), "expct");
}
