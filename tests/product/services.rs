//! Many services on the engines of one cluster.

use serde_json::json;

use crate::cluster::{member, status};
use crate::support::nats::{NEWEST, Nats};
use crate::support::peer::Peer;
use crate::support::site::{FLEET, Site};
use crate::support::{assert_has, columns, wait_until};

#[test]
fn ownership_spreads_and_evens_out_when_an_engine_joins_or_leaves() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let url = nats.url();
    let owners_become = |wanted: &[&str]| {
        wait_until(&format!("the owners are {wanted:?}"), || {
            let mut owners = columns(&status(&site, &url), &["owner"]);
            owners.sort();
            owners == wanted
        })
    };
    let further = ["s2", "s3", "s4", "s5", "s6"].map(|it| format!("--also {it}=service.yaml")).join(" ");
    let mut a = member(&site, &url, "a", &format!("service.yaml --service s1 {further}"));
    owners_become(&["a"; 6]);
    let b = member(&site, &url, "b", "--all");
    let c = member(&site, &url, "c", "--all");
    owners_become(&["a", "a", "b", "b", "c", "c"]);
    drop(c);
    owners_become(&["a", "a", "a", "b", "b", "b"]);
    assert_has(&site.cuelight(&format!("status --nats {url}")).ok(), "standing by, 0 behind");
    a.terminate();
    assert_eq!(a.exit_code(), Some(0));
    owners_become(&["b"; 6]);

    site.cuelight("attr set -p b/services/s2 web-1 cpu 2").ok();
    let cpu =
        |service: &str| b.get(&format!("/services/{service}/v1/nodes/web-1")).1["attributes"]["cpu"].clone();
    assert_eq!([cpu("s1"), cpu("s2")], [json!(null), json!(2)]);
    assert_eq!(
        ["/readyz", "/services/s2", "/v1/nodes", "/services/s9/v1/nodes"].map(|it| b.get(it).0),
        [200, 200, 404, 404]
    );
    drop(b);
    assert_has(&site.cuelight(&format!("status --nats {url}")).refused(), "s1: no owner");
}

#[test]
fn the_lag_of_a_busy_service_leaves_out_what_it_has_decided() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    let url = nats.url();
    let _engine = member(&site, &nats.url(), "a", "service.yaml");
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| [(); 3].map(|()| status(&site, &url)[0]["lag"].as_u64().unwrap()));
        // Each is decided before the next is sent, so no two ever wait.
        while !asking.is_finished() {
            site.run(&format!("notify --nats {url} -e cpu.high --set web-1.cpu=5 --wait")).ok();
        }
        let lags = asking.join().unwrap();
        assert!(lags.iter().all(|it| *it <= 1), "{lags:?}");
    });
}

#[test]
fn a_flood_and_stuck_operations_in_one_service_hold_no_other_back() {
    let site = Site::new(FLEET);
    let nats = Nats::running(NEWEST);
    site.write("work.sh", "sleep 300");
    let engine = member(&site, &nats.url(), "a", "service.yaml --also calm=service.yaml --workers 2");
    let peer = Peer::of(&nats.url());
    let flood = "{\"event\":\"work\"}\n".repeat(100);
    wait_until("both are ready", || engine.get("/readyz").0 == 200);
    (0..100).for_each(|_| peer.store("ingest", &[], flood.as_str()));
    wait_until("its queue is full", || engine.get("/v1/status").1["open_runs"].as_u64() > Some(10_000));
    site.run(&format!("notify --nats {} --service calm -e cpu.high --set web-1.cpu=99 --wait", nats.url()))
        .ok();
    site.run(&format!("notify --url {}/services/calm -e cpu.high --wait", engine.url())).ok();
    assert_eq!(site.lines("acts"), ["web-1 Care.restart"; 2]);
    let lags: Vec<_> = status(&site, &nats.url()).iter().map(|it| it["lag"].as_u64().unwrap()).collect();
    assert!(lags[0] == 0 && lags[1] >= 50, "{lags:?}");
}
