//! Operations use one watchdog in turn, and are none the less safe for it.

use crate::support::engine::Engine;
use crate::support::site::{FLEET, Site};
use crate::support::{is_alive, wait_until};

/// It notes its process group, and then does what its event says.
const WORK: &str = r#"
read -r _ _ _ _ group _ </proc/$$/stat
echo "$group" >>groups
case $(cat "$CUELIGHT_EVENT_FILE") in
    serve) sleep 300 & echo $! >service ;;
    hang) echo $$ >pid; exec sleep 300 ;;
esac
"#;

fn start() -> (Site, Engine) {
    let site = Site::new(FLEET);
    site.write("work.sh", WORK);
    let engine = Engine::ready(&site, "");
    (site, engine)
}

fn work(engine: &Engine, data: &str) {
    let path = if data == "hang" { "/v1/events" } else { "/v1/events?wait=true" };
    let (code, report) =
        engine.post(path, &format!(r#"{{"event":"work","nodes":["web-1"],"data":"{data}"}}"#));
    assert!(code < 300, "{report}");
}

/// On a busy machine an operation may take too long for its watchdog to be kept.
fn work_until_a_group_is_shared(site: &Site, engine: &Engine) {
    wait_until("two operations have had one group", || {
        work(engine, "nothing");
        matches!(&site.lines("groups")[..], [.., earlier, last] if earlier == last)
    });
}

#[test]
fn an_operation_in_a_used_group_dies_with_the_engine() {
    let (site, engine) = start();
    work_until_a_group_is_shared(&site, &engine);
    work(&engine, "hang");
    wait_until("it hangs", || site.read("pid").ends_with('\n'));
    drop(engine);
    wait_until("it is killed", || !is_alive(&site.read("pid")));
}

#[test]
fn a_service_that_an_operation_left_behind_shares_no_group_with_a_later_one() {
    let (site, engine) = start();
    work_until_a_group_is_shared(&site, &engine);
    work(&engine, "serve");
    work(&engine, "hang");
    wait_until("it hangs", || site.read("pid").ends_with('\n'));
    drop(engine);
    wait_until("it is killed", || !is_alive(&site.read("pid")));
    let service = site.read("service");
    assert!(is_alive(&service));
    site.run(&format!("kill {service}")).ok();
}

#[test]
fn the_engines_allocator_leaves_an_operations_huge_pages_as_they_are() {
    let site = Site::new(FLEET);
    site.write("work.sh", "grep THP_enabled /proc/self/status >own");
    site.run("cuelight deploy service.yaml --adopt; cuelight notify -e work --node web-1").ok();
    assert_eq!(site.read("own"), site.run("grep THP_enabled /proc/self/status").ok());
}
