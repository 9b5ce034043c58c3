//! CSAR archives.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::assert_has;
use crate::support::site::{HEAD, Site};

#[test]
fn a_folder_is_packed_deployed_and_unpacked() {
    let site = Site::new("");
    let node = "{ type: tosca.nodes.Root, interfaces: { Standard: { create: scripts/say.sh, delete: scripts/say.sh } } }";
    site.write("shop/definitions/main.yaml", format!("{HEAD}metadata: {{ template_name: shop }}\ntopology_template: {{ node_templates: {{ app: {node} }} }}"));
    site.write("shop/scripts/say.sh", "echo \"$CUELIGHT_OPERATION\" >>\"$CUELIGHT_INSTANCE_PATH/../acts\"");
    site.write("shop/.cuelight/secret", "");
    assert_has(&site.cuelight("package shop").refused(), "--service-template");
    assert_eq!(site.cuelight("package shop -t definitions/main.yaml").ok(), "shop.zip\n");
    site.run("rm -r shop; cuelight validate --strict shop.zip; cuelight unpackage shop.zip -d again; cuelight validate --strict again").ok();
    assert!(!site.path("again/.cuelight").exists());
    let info = &site.records("info shop.zip")[0];
    assert_eq!(
        [&info["csar_metadata"]["Entry-Definitions"], &info["service_template_metadata"]["template_name"]],
        ["definitions/main.yaml", "shop"]
    );
    site.run("cuelight deploy shop.zip; rm shop.zip; cuelight undeploy").ok();
    assert_eq!(site.lines("acts"), ["Standard.create", "Standard.delete"]);
}

#[test]
fn no_entry_leaves_its_folder() {
    let site = Site::new("");
    let outside = site.path("escaped").display().to_string();
    site.run("mkdir -p into; ln -s .. into/up").ok();
    for (name, is_link) in [
        ("../escaped", false),
        (&*outside, false),
        ("a\\..\\..\\escaped", false),
        ("up/escaped", false),
        ("link", true),
    ] {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default();
        zip.start_file("service.yaml", options).unwrap();
        zip.write_all(HEAD.as_bytes()).unwrap();
        if is_link { zip.add_symlink(name, "..", options) } else { zip.start_file(name, options) }.unwrap();
        site.write("bad.csar", zip.finish().unwrap().into_inner());
        assert_has(&site.cuelight("unpackage bad.csar -d into").refused(), "the entry `");
        assert!(!site.path("escaped").exists() && !site.path("into/service.yaml").exists(), "{name}");
    }
    site.write("far/TOSCA-Metadata/TOSCA.meta", "\u{feff}Entry-Definitions: ../service.yaml\r\n");
    assert_has(&site.cuelight("validate far").refused(), "leads out of the archive");
}
