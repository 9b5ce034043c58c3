//! Sensitive inputs, and the privacy of the instance.

use crate::support::assert_has;
use crate::support::engine::Engine;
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
