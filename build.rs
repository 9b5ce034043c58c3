//! Tells the description of the HTTP API what the crate's type aliases stand for.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    utoipa_config::Config::new().alias_for("Text", "String").write_to_file();
}
