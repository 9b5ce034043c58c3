//! policies/pods, against a real API server. No kubelet runs, so pods stay pending.

use crate::support::alerts::{alert, group};
use crate::support::engine::Engine;
use crate::support::nats::{free_port, tool};
use crate::support::site::{Background, Site};
use crate::support::{columns, wait_until};

pub struct Cluster<'a> {
    site: &'a Site,
    /// Those of the API server, etcd's clients and its peers.
    ports: [u16; 3],
    server: Option<Background>,
    _etcd: Background,
}

fn with_tools(line: &str) -> String {
    format!(
        "env PATH={}:\"$PATH\" KUBECONFIG=\"$PWD/kubeconfig\" HOME=\"$PWD\" {line}",
        tool("kubernetes/bin").display()
    )
}

impl<'a> Cluster<'a> {
    pub fn start(site: &'a Site) -> Self {
        let ports @ [api, clients, peers] = [(); 3].map(|()| free_port());
        site.run("openssl genrsa -out accounts.key 2048").ok();
        site.write("users.csv", "the-token,tester,1,system:masters\n");
        let config = serde_json::json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "own",
            "clusters": [{ "name": "own", "cluster": { "server": format!("https://127.0.0.1:{api}"), "certificate-authority": site.path("certificates/apiserver.crt") } }],
            "users": [{ "name": "own", "user": { "token": "the-token" } }],
            "contexts": [{ "name": "own", "context": { "cluster": "own", "user": "own" } }],
        });
        site.write("kubeconfig", config.to_string());
        let etcd = site.background(&with_tools(&format!(
            "etcd --unsafe-no-fsync --listen-client-urls=http://127.0.0.1:{clients} --advertise-client-urls=http://127.0.0.1:{clients} --listen-peer-urls=http://127.0.0.1:{peers}"
        )));
        let mut cluster = Self { site, ports, server: None, _etcd: etcd };
        cluster.start_server();
        cluster
    }

    /// With no cache, a watch expires as soon as etcd is compacted past it.
    fn start_server(&mut self) {
        let [api, etcd, _] = self.ports;
        self.server = Some(self.site.background(&with_tools(&format!(
            "kube-apiserver --secure-port={api} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --etcd-servers=http://127.0.0.1:{etcd} --watch-cache=false --etcd-compaction-interval=1s --cert-dir=certificates \
             --token-auth-file=users.csv --disable-admission-plugins=ServiceAccount --service-cluster-ip-range=127.99.0.0/24 \
             --service-account-issuer=https://127.0.0.1 --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
        ))));
        wait_until("the API server is ready", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            self.site.run(&with_tools("kubectl get --raw /readyz")).code == Some(0)
        });
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.site.run(&with_tools(line)).ok()
    }

    fn add_pod(&self, name: &str) {
        self.run(&format!("kubectl -n shop run {name} --image=none --labels=heal=yes,app={name}"));
    }

    /// The counters of lists of pods.
    fn pod_lists(&self) -> String {
        self.run(
            "kubectl get --raw /metrics | grep '^apiserver_request_total.*\"pods\".*\"namespace\".*\"LIST\"'",
        )
    }
}

#[test]
fn a_pod_is_healed_from_its_alert_and_neither_an_expired_watch_nor_a_restart_loses_one() {
    let site = Site::of_example("pods");
    site.replace(
        "          alert_node",
        "          refresh: 2 s\n          remove_after: 1 s\n          alert_node",
    );
    let mut cluster = Cluster::start(&site);
    cluster.run("kubectl create namespace shop");
    cluster.add_pod("stays");
    cluster.run("kubectl -n shop run other --image=none");
    let engine = Engine::run(
        &site,
        &format!("exec {}", with_tools("cuelight serve service.yaml --listen 127.0.0.1:0")),
    )
    .when_ready();
    wait_until("it is found", || site.node_names() == ["shop/stays"]);
    let alarm = |round: &str| {
        let mut wedged = alert("PodWedged", "pod", "cart");
        (wedged["labels"]["namespace"], wedged["labels"]["round"]) = ("shop".into(), round.into());
        engine.post("/v1/alertmanager?wait=true", &group(&[wedged]));
    };
    alarm("early");
    cluster.add_pod("cart");
    wait_until("it has come and gone", || {
        site.records("runs --status succeeded").len() == 1 && site.node_names() == ["shop/stays"]
    });
    alarm("late");

    let lists = cluster.pod_lists();
    engine.signal(rustix::process::Signal::STOP);
    for round in 0..6 {
        cluster.run(&format!("kubectl create configmap filler-{round}; sleep 1"));
    }
    engine.signal(rustix::process::Signal::CONT);
    wait_until("the watch has expired, and it lists again", || cluster.pod_lists() != lists);
    cluster.server = None;
    site.wait_for_history("cannot reach the API server");
    cluster.start_server();
    cluster.add_pod("new");
    wait_until("the new one is found", || site.node_names() == ["shop/new", "shop/stays"]);
    assert_eq!(columns(&site.records("runs"), &["node"]), ["shop/cart"]);
    assert!(!site.cuelight("history").ok().contains("removed shop/stays"));
}
