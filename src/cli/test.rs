//! `cuelight test`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Succeeded;
use super::output::{Format, Printer};
use super::reading::{Reading, compile};
use super::shared::counted;
use crate::analysis::policy_test::{self, Coverage, Inputs, TestFile, Verdict};
use crate::tosca::template::Origin;

#[derive(Args)]
pub struct Test {
    /// Files of tests; or folders or templates, for the *.test.yaml files there
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the tests with this text in their name
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Also fail if a trigger or a clause is not exercised
    #[arg(long)]
    strict: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Test {
    pub fn run(self, out: &mut Printer) -> Result<Succeeded> {
        let mut verdicts = Vec::new();
        let mut coverages = BTreeMap::new();
        for path in self.paths.iter().map(|it| test_files(it)).collect::<Result<Vec<_>>>()?.concat() {
            let file = TestFile::open(&path)?;
            let program =
                compile(self.origin(&file)?).with_context(|| format!("cannot run {}", path.display()))?;
            let (_, coverage) = coverages
                .entry(program.bundle.root.clone())
                .or_insert_with(|| (program.clone(), Coverage::default()));
            for test in file
                .tests(&program)?
                .iter()
                .filter(|it| self.only.as_ref().is_none_or(|part| it.name.contains(part)))
            {
                let verdict = policy_test::run(&file, test, program.clone(), coverage);
                out.record(&verdict, || lines(&verdict))?;
                verdicts.push(verdict);
            }
        }
        ensure!(!verdicts.is_empty(), "no test has that in its name");
        let gaps: Vec<_> = coverages
            .values()
            .filter(|_| self.only.is_none())
            .flat_map(|(program, it)| it.gaps(program))
            .collect();
        for gap in &gaps {
            let clause = gap.clause.as_ref().map(|it| format!(": `{it}`")).unwrap_or_default();
            let verb = if gap.never == "fired" { "never" } else { "was never" };
            out.record(gap, || format!("untested  {}{clause} {verb} {}", gap.trigger, gap.never))?;
        }
        if let Some(file) = &self.junit {
            std::fs::write(file, policy_test::junit(&verdicts)?)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        let failed = verdicts.iter().filter(|it| !it.failures.is_empty()).count();
        if out.format == Format::Text {
            out.line(format_args!("{}, {failed} failed", counted(verdicts.len(), "test")))?;
        }
        Ok(failed == 0 && (gaps.is_empty() || !self.strict))
    }

    /// The file's inputs come before those of the command line.
    fn origin(&self, file: &TestFile) -> Result<Origin> {
        Ok(match (self.reading.origin(&file.template())?, file.inputs()) {
            (Origin::Disk { template, sources, .. }, Inputs::File(inputs)) => {
                Origin::Disk { template, inputs: Some(inputs), sources }
            }
            (Origin::Disk { template, sources, .. }, Inputs::Json(json)) => Origin::DiskWithInputs {
                template,
                inputs: Some((format!("the inputs in {}", file.path.display()), json.into())),
                sources,
            },
            (origin, _) => origin,
        })
    }
}

fn lines(verdict: &Verdict) -> String {
    let head = format!(
        "{:8}  {}: {}",
        if verdict.failures.is_empty() { "ok" } else { "FAILED" },
        verdict.file,
        verdict.test
    );
    verdict
        .failures
        .iter()
        .fold(head, |text, it| format!("{text}\n  {}", it.to_string().replace('\n', "\n  ")))
}

fn test_files(path: &Path) -> Result<Vec<PathBuf>> {
    let is_template = || {
        crate::text::read_text(path, 64 << 20)
            .is_ok_and(|it| it.lines().any(|line| line.starts_with("tosca_definitions_version")))
    };
    let folder = match path.parent() {
        _ if path.is_dir() => path,
        Some(folder) if is_template() => {
            Some(folder).filter(|it| *it != Path::new("")).unwrap_or(Path::new("."))
        }
        _ => return Ok(vec![path.to_owned()]),
    };
    let is_test = |it: &PathBuf| {
        [".test.yaml", ".test.yml"].iter().any(|end| it.to_string_lossy().to_lowercase().ends_with(end))
    };
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<PathBuf> = entries
        .flatten()
        .map(|it| it.path().components().filter(|it| it.as_os_str() != ".").collect())
        .filter(is_test)
        .collect();
    ensure!(
        !files.is_empty(),
        "there is no *.test.yaml in {}; `cuelight init` writes an example",
        folder.display()
    );
    files.sort();
    Ok(files)
}
