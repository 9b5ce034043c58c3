//! The pages of the manual, and their blocks of code.

use std::path::PathBuf;

use super::ROOT;
use super::site::Site;

/// `pattern` is for a shell, from the top of the checkout.
pub fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let listed = Site::new("").run(&format!("ls '{ROOT}'/{pattern}")).ok();
    listed.lines().map(|it| (it.into(), std::fs::read_to_string(it).unwrap())).collect()
}

pub fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |it| it.strip_prefix(language)?.strip_prefix('\n'))
}

/// The lines of its `sh` blocks, and those that stand behind a prompt in a `console` block.
pub fn commands(page: &str) -> Vec<String> {
    let prompted = blocks(page, "console").flat_map(str::lines).filter_map(|it| it.strip_prefix("$ "));
    let joined: String = blocks(page, "sh").map(|it| it.replace("\\\n", "")).collect();
    joined.lines().chain(prompted).map(|it| it.split("  #").next().unwrap().trim().to_owned()).collect()
}
