//! An Ansible project runs as `ansible-playbook` runs it from its own folder.

use crate::cluster::{member, status};
use crate::support::inventory::from_inventory;
use crate::support::nats::{NEWEST, Nats};
use crate::support::site::Site;
use crate::support::{assert_has, wait_until};

/// Its role and its collection give the output `said` from a vault, a file of variables and the host's name.
fn project() -> Site {
    let site = Site::new("");
    site.write(
        "ansible.cfg",
        "[defaults]\nroles_path = shared\ncollections_path = vendor\nvault_password_file = password\n",
    );
    site.write("password", "open sesame\n");
    site.write("hosts.ini", "[web]\nweb ansible_connection=local ansible_python_interpreter=python3\n");
    site.write("group_vars/web.yaml", "secret: hush");
    site.write("books/words.yaml", "word: hello");
    site.write("shared/speak/tasks/main.yaml", "- include_role: { name: own.tools.say }");
    site.write(
        "vendor/ansible_collections/own/tools/roles/say/tasks/main.yaml",
        "- set_stats: { data: { said: '{{ word }} {{ secret }} {{ inventory_hostname }}' } }",
    );
    site.write(
        "books/play.yaml",
        "- { hosts: web, gather_facts: false, vars_files: [ words.yaml ], roles: [ speak ] }",
    );
    site.run("ansible-vault encrypt group_vars/web.yaml").ok();
    from_inventory(&site, "hosts.ini");
    site
}

#[test]
fn roles_collections_and_vaults_are_found_and_checked() {
    let site = project();
    site.run("cuelight validate --executors service.yaml; cuelight deploy service.yaml --adopt").ok();
    site.run("mkdir elsewhere; cd elsewhere; cuelight notify -p ../.cuelight -e play").ok();
    assert_eq!(site.attribute("web said"), "hello hush web");
    for (away, cause) in [("shared", "speak"), ("password", "password")] {
        site.run(&format!("mv {away} away")).ok();
        assert_has(&site.cuelight("validate --executors service.yaml").refused(), cause);
        site.run(&format!("mv away {away}")).ok();
    }
    site.write("work.sh", "#!/usr/bin/env no-such-shell\n");
    site.write("hosts.ini", "[web]\nother\n");
    assert_has(
        &site.cuelight("validate --executors service.yaml").refused(),
        "the inventory has no host `web`",
    );
}

#[test]
fn in_a_cluster_the_roles_and_the_configuration_travel_and_the_password_does_not() {
    let site = project();
    let nats = Nats::running(NEWEST);
    let first = member(&site, &nats.url(), "a", "service.yaml");
    let _second = member(&site, &nats.url(), "b", "");
    site.run("rm -r ansible.cfg shared vendor books").ok();
    drop(first);
    wait_until("the standby owns it", || {
        status(&site, &nats.url()).first().is_some_and(|it| it["owner"] == "b")
    });
    site.cuelight("notify -p b -e play").ok();
    assert_eq!(site.attribute("-p b web said"), "hello hush web");
    assert_eq!(site.run("grep -rl 'open sesame' b/artifacts").out, "");
}

#[test]
fn a_nodes_name_is_never_a_group_or_a_pattern() {
    let site = Site::new("");
    let hosts = |hosts: &str| {
        format!(
            "all: {{ vars: {{ ansible_connection: local }}, children: {{ db: {{ hosts: {{ {hosts} }} }} }} }}"
        )
    };
    site.write("hosts.yaml", hosts("db: {}, replica: {}, 'rep*': {}"));
    let task = format!("raw: 'echo \"{{{{ inventory_hostname }}}}\" >>{}'", site.path("acts").display());
    site.write("books/play.yaml", format!("- {{ hosts: all, gather_facts: false, tasks: [ {task} ] }}"));
    from_inventory(&site, "hosts.yaml");
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e play --node db").ok();
    assert_eq!(site.lines("acts"), ["db"]);
    site.cuelight("notify -e play --node 'rep*'");
    assert!(!site.read("acts").contains("replica"));
    site.write("hosts.yaml", hosts("replica: {}"));
    for event in ["play", "script"] {
        assert_has(&site.cuelight(&format!("notify -e {event} --node db")).refused(), "has no host `db`");
    }
    assert!(!site.read("acts").contains("replica"));
}

#[test]
fn several_inventories_and_their_templates_are_read_by_ansible() {
    let site = Site::new("");
    site.write("web.ini", "web ansible_host='{{ ip }}' ansible_port='{{ 2000 + 9 }}' ip=127.0.0.9\n");
    site.write("db.ini", "db ansible_connection=local\n");
    site.write("work.sh", "echo $CUELIGHT_NODE >>acts");
    for inventories in ["web.ini db.ini", "-i web.ini --inventory db.ini"] {
        from_inventory(&site, inventories);
        assert_has(&site.read("service.yaml"), "2009");
    }
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e script --node db").ok();
    assert_eq!([site.attribute("web private_address"), site.read("acts")], ["127.0.0.9", "db\n"]);
    site.write("db.ini", "\u{feff}db\n");
    assert_has(&site.cuelight("inventory db.ini").refused(), "byte order mark");
}
