//! Operations that real Ansible runs on this machine.

use crate::support::awkward::{AWKWARD, KEEPERS, assert_kept, send_awkward_event};
use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

#[test]
fn event_data_reaches_scripts_and_playbooks_byte_for_byte() {
    let site = Site::new("");
    send_awkward_event(&site, &KEEPERS.replace("ADDRESS", "localhost"), site.path("").to_str().unwrap(), "")
        .ok();
    assert_kept(|name| site.read(name));
    assert_eq!(site.attribute("box note"), AWKWARD.trim());
}

#[test]
fn a_playbook_has_its_files_and_inputs_and_says_why_it_failed() {
    let operation = "work: { implementation: { primary: books/work.yaml, dependencies: [ files/a.txt ] }, \
                     inputs: { host: '{{ inventory_hostname }}', sizes: [ 1, 2 ], b: { get_artifact: [ SELF, b ] } } }";
    let site = Site::new(
        &FLEET
            .replace("work: work.sh", operation)
            .replace("    interfaces:", "    artifacts: { b: files/b.txt }\n    interfaces:"),
    );
    site.write("files/a.txt", "A");
    site.write("files/b.txt", "B");
    let play = |task: &str| {
        site.write(
            "books/work.yaml",
            format!("- hosts: all\n  gather_facts: false\n  tasks:\n    - {task}\n"),
        )
    };
    play(
        "set_stats: { data: { note: \"{{ lookup('file', 'a.txt') }}{{ lookup('file', b) }} {{ b }} {{ host }}\", cpu: '{{ sizes | sum }}' } }",
    );
    site.run("cuelight validate --executors service.yaml; cuelight deploy service.yaml; cuelight notify -e work --node web-1").ok();
    assert_eq!([site.attribute("web-1 note"), site.attribute("web-1 cpu")], ["AB b.txt opera", "3"]);
    play("{ name: check, fail: { msg: no disk } }");
    assert_has(&site.cuelight("notify -e work --node web-1").refused(), "Care.work: check: no disk");
    site.write("books/work.yaml", "- { hosts: databases, tasks: [ ping: {} ] }");
    assert_has(&site.cuelight("notify -e work --node web-1").refused(), "no task ran");
    play("no_such_module: {}");
    assert_has(&site.cuelight("validate -e service.yaml").refused(), "Ansible refuses");
}

#[test]
fn an_inventory_becomes_nodes_and_groups_and_keeps_its_variables() {
    let site = Site::new("");
    site.write("hosts.ini", "[web]\nweb[1:2] ansible_connection=local\n[db]\ndb ansible_host=127.0.0.9 ansible_port=2222 password=hush\n[shop:children]\nweb\ndb\n");
    site.write("group_vars/web.yaml", "colour: blue");
    site.cuelight("inventory hosts.ini -o fleet.yaml").ok();
    assert_has(&site.cuelight("inventory hosts.ini -o fleet.yaml").refused(), "is there already");
    assert!(!site.read("fleet.yaml").contains("hush"));
    let derived = "derived_from: tosca.nodes.Compute";
    let with_operation = site
        .read("fleet.yaml")
        .replace(derived, &format!("{derived}\n    interfaces: {{ Care: {{ paint: paint.yaml }} }}"));
    site.write("fleet.yaml", with_operation + "  policies: [ care: { type: tosca.policies.Root, targets: [ web ], triggers: { paint: { event: paint, action: [ call_operation: Care.paint ] } } } ]\n");
    site.write("paint.yaml", "- { hosts: all, gather_facts: false, tasks: [ set_stats: { data: { coat: '{{ inventory_hostname }} {{ colour }}' } } ] }");
    site.run("cuelight deploy fleet.yaml --adopt; cuelight notify -e paint --node web2").ok();
    assert_eq!(
        [site.attribute("web2 coat"), site.attribute("db private_address")],
        ["web2 blue", "127.0.0.9"]
    );
    assert_eq!(site.query("count(group_members('shop'))"), "3");
}

#[test]
fn the_callbacks_of_ansibles_configuration_still_load() {
    let site = Site::new(&FLEET.replace("work: work.sh", "work: work.yaml"));
    site.write(
        "work.yaml",
        "- { hosts: all, gather_facts: false, tasks: [ set_stats: { data: { cpu: 7 } } ] }",
    );
    site.write("ansible.cfg", "[defaults]\ncallback_plugins = plugins\nstdout_callback = terse\n");
    site.write(
        "plugins/terse.py",
        "from ansible.plugins.callback import CallbackBase
class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, 'stdout', 'terse'
    def v2_playbook_on_stats(self, stats):
        self._display.display('in few words')
",
    );
    site.cuelight("deploy service.yaml --adopt").ok();
    let notify = "ANSIBLE_CONFIG=$PWD/ansible.cfg cuelight notify -e work --node web-1 >&2; cuelight history --format json";
    assert_has(&site.run(notify).ok(), "in few words");
    assert_eq!(site.attribute("web-1 cpu"), "7");
}

#[test]
fn the_node_of_an_async_task_is_kept_after_its_step_is_cut_off_and_only_then() {
    for is_killed in [false, true] {
        let site = Site::new(&FLEET.replace("work: work.sh", "work: work.yaml"));
        let play = |line: &str| {
            let task = format!(
                "{{ shell: 'cd {}; {line}', async: '{{{{ 20 * 30 }}}}', poll: 1 }}",
                site.path("").display()
            );
            site.write("work.yaml", format!("- {{ hosts: all, gather_facts: false, tasks: [ {task} ] }}"));
        };
        play("true");
        let mut engine = Engine::ready(&site, "");
        site.cuelight("notify -e work --node web-1").ok();
        play("touch begun; while [ -e begun ]; do sleep 0.1; done");
        engine.post("/v1/events", r#"{"event":"work","nodes":["web-1"]}"#);
        wait_until("the task has begun", || site.path("begun").exists());
        if is_killed {
            drop(engine);
            engine = Engine::ready(&site, "");
        } else {
            site.cuelight(&format!("runs cancel {}", site.history("run")[1]["id"])).ok();
        }
        engine.post("/v1/events", r#"{"event":"cpu.high","nodes":["web-1","web-2"],"attributes":{"web-1":{"cpu":99},"web-2":{"cpu":99}}}"#);
        wait_until("the other node has had its turn", || !site.lines("acts").is_empty());
        assert_eq!(columns(&site.records("runs --status queued"), &["node"]), ["web-1"]);
    }
}
