//! Instances that are added, removed and replaced.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::support::engine::Engine;
use crate::support::nats::{free_port, tool};
use crate::support::site::Site;
use crate::support::{assert_has, columns, is_alive, wait_until};

const SCALING: &str = "          grow: { event: busy, action: [ scale: { node: vm, by: 1 } ] }
    - size: { type: cuelight.policies.Scaling, targets: [ vm ], properties: { min_instances: 1, max_instances: 4 } }\n";
const POOL: &str = "
node_types:
  Part:
    derived_from: tosca.nodes.Root
    capabilities: { host: tosca.capabilities.Container }
    requirements: [ host: { capability: tosca.capabilities.Container, relationship: tosca.relationships.HostedOn, occurrences: [ 0, 1 ] } ]
    interfaces: { Standard: { operations: { create: step.sh, delete: step.sh } } }
topology_template:
  node_templates:
    vm: { type: Part }
    app: { type: Part, requirements: [ host: vm ] }
  policies:
    - care:
        type: tosca.policies.Root
        targets: [ vm ]
        triggers:
          
          renew: { event: dead, action: [ delegate: replace ] }
";

/// A step fails while there is a file `fail-NODE-OPERATION`.
fn pool(scaling: &str) -> Site {
    let site = Site::new(&format!("{POOL}{scaling}"));
    site.write(
        "step.sh",
        "step=$CUELIGHT_NODE-${CUELIGHT_OPERATION#*.}; echo $step >>acts; [ ! -e fail-$step ]",
    );
    site.cuelight("deploy service.yaml").ok();
    site
}

fn steps(site: &Site) -> String {
    let steps = site.lines("acts").join(" ");
    site.write("acts", "");
    steps
}

#[test]
fn an_event_for_many_scales_once_and_a_failed_scale_out_undoes_only_its_own() {
    let site = pool(SCALING);
    site.cuelight("scale vm 2").ok();
    steps(&site);
    site.cuelight("notify -e busy").ok();
    assert_eq!(steps(&site), "vm_2-create app_2-create");
    site.write("fail-app_3-create", "");
    site.cuelight("notify -e busy").refused();
    assert_eq!(steps(&site), "vm_3-create app_3-create app_3-delete vm_3-delete");
    site.run("cuelight notify -e busy; cuelight notify -e busy").ok();
    assert_eq!(steps(&site), "vm_4-create app_4-create");
    site.cuelight("scale vm 3").ok();
    assert_eq!(steps(&site), "app_4-delete vm_4-delete");
    site.run("echo 'description: other' >>service.yaml; cuelight update service.yaml").ok();
    assert_eq!((steps(&site).as_str(), site.query("count(vm)").as_str()), ("", "3"));
    let fields = ["trigger", "node", "outcome"];
    assert_eq!(columns(&site.records("replay"), &fields), columns(&site.history("decision"), &fields));
}

#[test]
fn a_deployed_node_becomes_the_first_instance_with_no_step() {
    let site = pool("");
    steps(&site);
    site.write("service.yaml", site.read("service.yaml") + SCALING);
    site.cuelight("update service.yaml").ok();
    assert_eq!((site.node_names().join(" ").as_str(), steps(&site).as_str()), ("app_0 vm_0", ""));
}

#[test]
fn replace_goes_on_past_a_teardown_that_fails() {
    let site = pool(SCALING);
    site.cuelight("scale vm 2").ok();
    steps(&site);
    site.write("fail-app_1-delete", "");
    site.cuelight("notify -e dead --node vm_1").ok();
    assert_eq!(steps(&site), "app_1-delete vm_1-delete vm_1-create app_1-create");
}

/// Stops what the example has started, also when the test fails.
struct Pool<'a>(&'a Site);

impl Drop for Pool<'_> {
    fn drop(&mut self) {
        self.0.run("kill $(cat .cuelight/*/pid) || true");
    }
}

#[test]
fn the_example_follows_its_load_with_no_failed_request_although_it_is_killed_in_a_scale_out() {
    let site = Site::of_example("scaling");
    let port = free_port();
    for (old, new) in [
        ("8080", &*port.to_string()),
        ("30 s", "1200 ms"),
        ("cooldown: 5 m, ", ""),
        (", 1 m)", ", 1 ms)"),
        (", 10 m)", ", 1 s)"),
        ("> 20 *", "> 3 *"),
        ("< 5 *", "< 2 *"),
    ] {
        site.replace(old, new);
    }
    site.write(
        "start-web.sh",
        site.read("start-web.sh") + "[ \"$CUELIGHT_NODE\" != web_3 ] || { touch stuck; sleep 100; }\n",
    );
    let folder = tool("nginx").parent().unwrap().to_owned();
    let _pool = Pool(&site);
    site.run(&format!("PATH=$PATH:'{}' cuelight deploy service.yaml", folder.display())).ok();
    let pause = AtomicU64::new(10);
    let is_over = AtomicBool::new(false);
    let ask = || {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let mut answer = String::new();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert_has(&answer, "200 OK");
        answer.lines().last().unwrap().to_owned()
    };
    let answered: std::collections::BTreeSet<String> = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let paced = || (std::thread::sleep(Duration::from_millis(pause.load(Relaxed))), ask()).1;
            std::iter::repeat_with(paced).take_while(|_| !is_over.load(Relaxed)).collect()
        });
        let steering = scope.spawn(|| {
            let engine = Engine::ready(&site, "");
            wait_until("it is in a scale-out", || site.path("stuck").exists());
            drop(engine);
            let _engine = Engine::ready(&site, "");
            wait_until("there are five", || {
                site.node_names() == ["front", "web_0", "web_1", "web_2", "web_4", "web_5"]
            });
            wait_until("the fifth answers", || ask() == "web_5");
            pause.store(400, Relaxed);
            wait_until("there are two", || site.node_names() == ["front", "web_0", "web_1"]);
            wait_until("the others have ended", || {
                (2..6).all(|it| !is_alive(&site.read(&format!(".cuelight/web_{it}/pid"))))
            });
        });
        let steered = steering.join();
        is_over.store(true, Relaxed);
        steered.unwrap();
        load.join().unwrap()
    });
    assert!(answered.contains("web_4") && !answered.contains("web_3"), "{answered:?}");
    let log = site.read(".cuelight/front/error.log");
    assert!(!log.contains("upstream"), "{log}");
}
