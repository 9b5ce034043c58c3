//! The Helm chart, the Debian package and the OpenAPI file, each with its own outside tool.

use crate::kubernetes::Cluster;
use crate::support::engine::Engine;
use crate::support::manual::{commands, page};
use crate::support::site::{FLEET, Site, programs};
use crate::support::{ROOT, assert_has, wait_until};

#[test]
fn the_chart_installs_as_one_engine_and_as_a_cluster() {
    let site = Site::new(FLEET);
    let cluster = Cluster::start(&site);
    let chart = format!(
        "'{ROOT}/deploy/helm/cuelight' --set image=cuelight:test,secret=keys --set-file 'files.service\\.yaml=service.yaml'"
    );
    for (name, values, replicas) in
        [("one", "", "1"), ("three", "--set cluster=true,nats=nats://nats:4222", "3")]
    {
        cluster.run(&format!("helm lint --strict {chart} {values}"));
        cluster.run(&format!("helm install {name} {chart} {values}"));
        let field = |path: &str| {
            cluster.run(&format!("kubectl get statefulset {name} -o 'jsonpath={{.spec.{path}}}'"))
        };
        assert_eq!(field("replicas"), replicas);
        // With no kubelet, at least the program must know its arguments.
        site.cuelight(&format!(
            "{} --help",
            field("template.spec.containers[0].args[*]").replace("$(POD)", "pod")
        ))
        .ok();
    }
}

#[test]
fn the_manuals_commands_install_the_chart() {
    let site = Site::new(FLEET);
    let cluster = Cluster::start(&site);
    site.run(&format!("ln -s '{ROOT}/deploy' .")).ok();
    for line in
        commands(&page("serving")).iter().filter(|it| it.starts_with("kubectl") || it.starts_with("helm"))
    {
        cluster.run(line);
    }
    cluster.run("kubectl get secret/cuelight statefulset/cuelight");
}

#[test]
fn the_debian_package_holds_all_that_a_new_user_needs() {
    let site = Site::new("");
    site.write("hosts.ini", "web-1 ansible_connection=local\n");
    site.write("rules.yml", "groups: [ { name: a, rules: [ { alert: DiskFull, expr: up } ] } ]");
    site.run(&format!("CUELIGHT_BIN='{}' DPKG_DEB_COMPRESSOR_TYPE=none '{ROOT}/scripts/build-deb' .; dpkg -x cuelight_*.deb root", programs().display())).ok();
    assert_has(&site.run("dpkg --field cuelight_*.deb Depends").ok(), "libc6");
    assert_has(&site.read("root/lib/systemd/system/cuelight.service"), "ExecStart=/usr/bin/cuelight");
    site.run(
        "ls root/usr/share/man/man1/cuelight-doctor.1.gz root/usr/share/bash-completion/completions/notify",
    )
    .ok();
    site.run("export PATH=$PWD/root/usr/bin:$PATH; cuelight init new --ansible hosts.ini --rules rules.yml; cuelight test new").ok();
    let engine = Engine::run(&site, "exec root/usr/bin/cuelight serve new/service.yaml --listen 127.0.0.1:0")
        .when_ready();
    engine.post(
        "/v1/alertmanager",
        &crate::support::alerts::group(&[crate::support::alerts::alert(
            "DiskFull",
            "instance",
            "web-1:9100",
        )]),
    );
    wait_until("it decides in shadow mode", || {
        site.history("decision").iter().any(|it| it["outcome"] == "shadow")
    });
}

#[test]
fn an_outside_validator_accepts_the_openapi_file() {
    let site = Site::new(FLEET);
    let engine = Engine::ready(&site, "");
    let description = engine.get("/services/default/openapi.json").1;
    assert_eq!(description["servers"][1]["url"], "/services/{service}");
    site.write("openapi.json", description.to_string());
    site.run(&format!("PYTHONPATH='{ROOT}/.tools/openapi' python3 -m openapi_spec_validator openapi.json"))
        .ok();
}
