//! Operations on two containers with real sshd.

use testcontainers::core::WaitFor;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use crate::support::awkward::{KEEPERS, assert_kept, send_awkward_event};
use crate::support::engine::Engine;
use crate::support::inventory::from_inventory;
use crate::support::nats::free_port;
use crate::support::site::{HEAD, Ran, Site};
use crate::support::{RUNTIME, assert_has, columns, wait_until};

const LOGIN: &str = "CUELIGHT_SSH_CONFIG=ssh_config OPERA_SSH_USER=root OPERA_SSH_IDENTITY_FILE=key";

const SERVICE: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.SoftwareComponent
    attributes: { pid: { type: integer }, alive: { type: boolean, default: true } }
    artifacts: { banner: files/banner.txt }
    interfaces:
      Standard:
        create: { implementation: mark.sh, inputs: { mark: default } }
        configure: { implementation: mark.sh, operation_host: HOST, inputs: { mark: host } }
        start: &start
          implementation: { primary: start.sh, dependencies: [ files/lib.sh ] }
          inputs: { banner: { get_artifact: [ SELF, banner ] } }
      Care:
        restart: *start
        hang: { implementation: { primary: hang.sh, timeout: 2 } }
        hang_in_playbook: { implementation: { primary: hang.yaml, timeout: 20 } }
        stay: hang.sh
relationship_types:
  Calls:
    derived_from: tosca.relationships.DependsOn
    interfaces:
      Configure:
        add_target: { implementation: mark.sh, operation_host: TARGET, inputs: { mark: target } }
        add_source: { implementation: mark.sh, operation_host: SOURCE, inputs: { mark: source } }
        pre_configure_source: { implementation: mark.sh, operation_host: ORCHESTRATOR, inputs: { mark: orchestrator } }
        post_configure_source: { implementation: mark.sh, operation_host: CENTRAL, inputs: { mark: central } }
topology_template:
  node_templates:
    left:
      type: Compute
      attributes: { private_address: LEFT }
      interfaces:
        Standard:
          create: { implementation: mark.sh, inputs: { mark: lifecycle } }
          start: { implementation: mark.sh, operation_host: SELF, inputs: { mark: self } }
    right: { type: Compute, attributes: { public_address: RIGHT } }
    app: { type: Part, requirements: [ host: left, dependency: { node: db, relationship: Calls } ] }
    db: { type: Part, requirements: [ host: right ] }
  policies:
    - heal:
        type: tosca.policies.Root
        targets: [ app, db ]
        triggers:
          restart: { event: checked, condition: '!alive', action: [ call_operation: Care.restart ] }
          hang: { event: hang, action: [ call_operation: Care.hang ] }
          hang_in_playbook: { event: hang_in_playbook, action: [ call_operation: Care.hang_in_playbook ] }
          stay: { event: stay, action: [ call_operation: Care.stay ] }
";

struct Fleet {
    site: Site,
    hosts: Vec<(ContainerAsync<GenericImage>, String)>,
}

impl Fleet {
    fn new() -> Self {
        let start = || async {
            let image = GenericImage::new("cuelight-stand-in-host", "latest")
                .with_wait_for(WaitFor::message_on_stderr("Server listening"));
            let container =
                image.with_network(format!("cuelight-hosts-{}", free_port())).start().await.unwrap();
            let address = container.get_bridge_ip_address().await.unwrap().to_string();
            (container, address)
        };
        let site = Site::new("");
        let hosts = vec![RUNTIME.block_on(start()), RUNTIME.block_on(start())];
        site.run(
            "ssh-keygen -q -t ed25519 -N '' -f key; echo \"UserKnownHostsFile $PWD/known_hosts\" >ssh_config",
        )
        .ok();
        for (container, address) in &hosts {
            let id = container.id();
            site.run(&format!(
                "docker exec -i {id} sh -c 'mkdir -p /root/.ssh; cat >/root/.ssh/authorized_keys' <key.pub"
            ))
            .ok();
            site.run(&format!(
                "echo {address} $(docker exec {id} cat /etc/ssh/ssh_host_ed25519_key.pub) >>known_hosts"
            ))
            .ok();
        }
        site.write(
            "service.yaml",
            format!("{HEAD}{}", SERVICE.replace("LEFT", &hosts[0].1).replace("RIGHT", &hosts[1].1)),
        );
        site.write("mark.sh", "[ -e service.yaml ] || cd /srv; echo \"$CUELIGHT_NODE $mark\" >>marks");
        site.write("files/banner.txt", "welcome\n");
        site.write("files/lib.sh", "serve() { sleep 1000 & }");
        site.write("start.sh", ". ./lib.sh; cat \"$banner\"; serve; echo pid=$! >\"$CUELIGHT_OUTPUTS\"");
        site.write("hang.sh", "trap '' TERM; echo stuck; sleep 777 & sleep 777");
        site.write(
            "hang.yaml",
            "- { hosts: all, gather_facts: false, tasks: [ shell: 'touch /srv/begun; sleep 777' ] }",
        );
        Self { site, hosts }
    }

    fn cuelight(&self, arguments: &str) -> Ran {
        self.site.run(&format!("{LOGIN} cuelight {arguments}"))
    }

    fn on(&self, host: usize, command: &str) -> Ran {
        self.site.run(&format!("docker exec {} {command}", self.hosts[host].0.id()))
    }

    fn hangs(&self) -> bool {
        self.on(0, "pgrep -f 'sleep 777'").code == Some(0)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        RUNTIME.block_on(async { self.hosts.clear() });
    }
}

#[test]
fn each_operation_runs_on_its_host_and_a_lost_host_fails_alone() {
    let fleet = Fleet::new();
    assert_has(&fleet.cuelight("deploy service.yaml --verbose").err, "| welcome");
    assert_eq!(fleet.site.lines("marks"), ["left lifecycle", "app orchestrator", "app central"]);
    assert_eq!(fleet.on(0, "cat /srv/marks").ok(), "left self\napp default\napp host\ndb source\n");
    assert_eq!(fleet.on(1, "cat /srv/marks").ok(), "db default\ndb host\napp target\n");
    assert_eq!(fleet.on(0, "ls /tmp").ok(), "");
    assert_eq!(
        fleet.site.run(&format!("docker logs {} 2>&1 | grep -c Accepted", fleet.hosts[0].0.id())).ok(),
        "1\n"
    );

    let pids = || ["app", "db"].map(|node| fleet.site.attribute(&format!("{node} pid")));
    let before = pids();
    fleet.on(1, &format!("kill -9 {}", before[1])).ok();
    fleet.cuelight("notify -e checked --set db.alive=false").ok();
    let after = pids();
    assert!(after[0] == before[0] && after[1] != before[1], "{before:?} {after:?}");
    after.iter().enumerate().for_each(|(host, pid)| {
        assert_eq!(fleet.on(host, &format!("ps -o args= {pid}")).ok(), "sleep 1000\n")
    });

    fleet.on(1, "kill 1").ok();
    assert_has(
        &fleet.cuelight("notify -e checked --set app.alive=false").refused(),
        "cannot run on `right` at",
    );
    let runs = fleet.site.history("run");
    assert_eq!(columns(&runs[runs.len() - 2..], &["node", "status"]), ["app succeeded", "db failed"]);
    assert_has(runs[runs.len() - 1]["reason"].as_str().unwrap(), "port 22");
}

#[test]
fn a_timeout_and_a_crash_end_the_remote_process() {
    let fleet = Fleet::new();
    fleet.cuelight("deploy service.yaml --adopt").ok();
    assert_has(&fleet.cuelight("notify -e hang --node app").refused(), "timed out after 2 s\n  | stuck");
    assert!(!fleet.hangs());
    assert_has(&fleet.cuelight("notify -e hang_in_playbook --node app").refused(), "timed out");
    fleet.on(0, "ls /srv/begun").ok();
    wait_until("the playbook's process has ended", || !fleet.hangs());
    let mut engine =
        fleet.site.command(&format!("{LOGIN} exec cuelight notify -e stay --node app")).spawn().unwrap();
    wait_until("the script runs", || fleet.hangs());
    engine.kill().and_then(|()| engine.wait()).unwrap();
    wait_until("the script has ended", || !fleet.hangs());
}

#[test]
fn event_data_reaches_a_host_byte_for_byte_once_its_key_is_known() {
    let fleet = Fleet::new();
    let template = KEEPERS.replace("ADDRESS", &fleet.hosts[0].1);
    send_awkward_event(&fleet.site, &template, "/srv", LOGIN).ok();
    assert_kept(|name| fleet.on(0, &format!("cat /srv/{name}")).ok());
    fleet.site.write("known_hosts", "");
    for template in [template.clone(), template.replace("script: keep.sh", "script: keep.yaml")] {
        assert_has(
            &send_awkward_event(&fleet.site, &template, "/srv", LOGIN).refused(),
            "Host key verification failed",
        );
    }
}

/// Each node runs the script on the host at its address. `more` has further nodes.
fn deploy_on(fleet: &Fleet, addresses: &[&str], script: &str, more: &str, workers: usize) -> Ran {
    let node = |(number, address)| {
        format!(
            "    n{number}: {{ type: Compute, attributes: {{ private_address: {address} }} }}
    p{number}: {{ type: SoftwareComponent, requirements: [ host: n{number} ], interfaces: {{ Standard: {{ create: act.sh }} }} }}\n"
        )
    };
    let nodes: String = addresses.iter().enumerate().map(node).collect();
    fleet.site.write("many.yaml", format!("{HEAD}topology_template:\n  node_templates:\n{nodes}{more}"));
    fleet.site.write("act.sh", script);
    fleet.cuelight(&format!("deploy many.yaml --workers {workers}"))
}

#[test]
fn forty_operations_at_once_all_get_past_the_limits_of_sshd() {
    let fleet = Fleet::new();
    // Each waits for all the others.
    let script = "mkdir -p /srv/in; touch /srv/in/$CUELIGHT_NODE
        for _ in $(seq 60); do [ $(ls /srv/in | wc -l) = 40 ] && exit; sleep 1; done; exit 1";
    deploy_on(&fleet, &[&*fleet.hosts[0].1; 40], script, "", 40).ok();
    assert_eq!(fleet.on(0, "ls /srv/in").ok().lines().count(), 40);
}

#[test]
fn two_machines_with_one_private_address_share_no_connection() {
    let fleet = Fleet::new();
    let entry = |(name, (_, address)): (&str, &(_, String))| {
        format!(
            "Host {name}\n HostName 127.0.0.1\n HostKeyAlias {address}\n RemoteCommand tmux
             ProxyCommand ssh -F ssh_config -i key -W %h:%p root@{address}\n"
        )
    };
    let entries: String = ["east", "west"].into_iter().zip(&fleet.hosts).map(entry).collect();
    fleet.site.write("ssh_config", fleet.site.read("ssh_config") + &entries);
    fleet.site.write("second.sh", "touch /srv/second");
    let second = "    q: { type: SoftwareComponent, requirements: [ host: n1, dependency: p0 ], interfaces: { Standard: { create: second.sh } } }
    n1: { type: Compute, attributes: { private_address: west } }\n";
    deploy_on(&fleet, &["east"], "true", second, 1).ok();
    assert_eq!([0, 1].map(|host| fleet.on(host, "test -e /srv/second").code), [Some(1), Some(0)]);
}

/// The node `box` is the first host, which the inventory reaches through that host's own sshd.
fn behind_a_jump_host() -> Fleet {
    let fleet = Fleet::new();
    let address = &fleet.hosts[0].1;
    fleet.site.write(
        "hosts.yaml",
        format!(
            "all:
  vars: {{ inner: localhost }}
  hosts:
    box:
      ansible_host: '{{{{ inner }}}}'
      ansible_user: root
      ansible_private_key_file: key
      ansible_ssh_common_args: -o HostKeyAlias={address} -o ProxyCommand=\"ssh -F ssh_config -i key -W %h:%p root@{address}\""
        ),
    );
    from_inventory(&fleet.site, "hosts.yaml");
    fleet
}

#[test]
fn a_script_takes_the_same_way_to_an_inventorys_host_as_a_playbook() {
    let fleet = behind_a_jump_host();
    fleet.site.write("work.sh", "echo script >>/srv/marks");
    fleet.site.write(
        "books/play.yaml",
        "- { hosts: all, gather_facts: false, tasks: [ shell: 'echo play >>/srv/marks' ] }",
    );
    fleet.cuelight("deploy service.yaml --adopt").ok();
    for event in ["play", "script"] {
        fleet.site.run(&format!("CUELIGHT_SSH_CONFIG=$PWD/ssh_config cuelight notify -e {event}")).ok();
    }
    assert_eq!(fleet.on(0, "cat /srv/marks").ok(), "play\nscript\n");
}

#[test]
fn what_had_begun_when_the_connection_broke_is_not_run_again() {
    let fleet = behind_a_jump_host();
    let begin = "echo begun >>/srv/marks; pkill -9 -f '^sshd[a-z-]*: root'; sleep 5";
    fleet.site.write("work.sh", begin);
    fleet.site.write(
        "books/play.yaml",
        format!("- {{ hosts: all, gather_facts: false, tasks: [ shell: \"{begin}\" ] }}"),
    );
    fleet.site.write("ansible.cfg", "[ssh_connection]\nretries = 2\n");
    let template = fleet.site.read("service.yaml");
    fleet.site.write(
        "service.yaml",
        template.replace("tosca.policies.Root,", "cuelight.policies.Guard, properties: { retries: 1 },"),
    );
    for event in ["play", "script"] {
        fleet.cuelight("deploy service.yaml --adopt").ok();
        fleet.cuelight(&format!("notify -e {event}")).refused();
        assert_eq!(columns(&fleet.site.history("run"), &["status"]), ["interrupted"], "{event}");
        fleet.site.run("rm -r .cuelight").ok();
    }
    assert_eq!(fleet.on(0, "cat /srv/marks").ok(), "begun\nbegun\n");
}

#[test]
fn ssh_works_after_a_cleaner_has_removed_the_folder_of_sockets() {
    let fleet = Fleet::new();
    fleet.site.write(
        "bin/ssh",
        "#!/bin/sh\nprintf '%s\\n' \"$@\" | grep ^ControlPath= >\"$NOTES\"; exec /usr/bin/ssh \"$@\"",
    );
    let serve = "chmod +x bin/ssh; export PATH=$PWD/bin:$PATH NOTES=$PWD/sockets";
    let _engine = Engine::run(
        &fleet.site,
        &format!("{serve}; {LOGIN} exec cuelight serve service.yaml --listen 127.0.0.1:0"),
    )
    .when_ready();
    let restart = "notify -e checked --node db --set db.alive=false";
    fleet.cuelight(restart).ok();
    let socket = fleet.site.read("sockets").replace("ControlPath=", "");
    let folder = std::path::Path::new(&socket).parent().unwrap();
    assert!(folder.to_str().unwrap().starts_with("/tmp/cuelight-"));
    std::fs::remove_dir_all(folder).unwrap();
    fleet.cuelight(restart).ok();
}
