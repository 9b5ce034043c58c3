//! `cuelight doctor`.

use anyhow::Result;
use clap::Args;

use super::Succeeded;
use super::credentials::NatsFlags;
use super::output::Printer;
use super::reading::TemplateChoice;
use super::shared::Common;
use crate::compile::Program;
use crate::decide::STACK_BYTES;
use crate::runtime::checkup::{Feed, Verdict, check_up};
use crate::runtime::nats::{StreamChoice, Subjects};

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    template: TemplateChoice,
    #[command(flatten)]
    nats: NatsFlags,
    /// The service's name in the subjects
    #[arg(long, env = "CUELIGHT_SERVICE", default_value = "default", value_parser = Subjects::new, value_name = "NAME")]
    service: Subjects,
    /// A stream of your own that `serve` is given
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// Check NATS for an engine of a cluster
    #[arg(long)]
    cluster: bool,
}

impl Doctor {
    pub async fn run(self, common: &Common, out: &mut Printer) -> Result<Succeeded> {
        let instance = common.instance_as_it_is()?;
        let program =
            if instance.exists() { self.template.inspect(&instance)? } else { self.template.alone()? };
        // Only a template that is read for running gets its secrets.
        let scratch = tempfile::TempDir::new()?;
        let program = if program.lacks_secrets() {
            Program::for_running(program.bundle.clone(), scratch.path())?.into()
        } else {
            program
        };
        let feed = self.nats.access()?.map(|access| Feed {
            access,
            stream: StreamChoice::new(&self.service, self.stream, false),
            subjects: self.service,
            is_clustered: self.cluster,
        });
        let own = program.clone();
        let check = move || {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            anyhow::Ok(runtime.block_on(check_up(&own, instance.folder(), feed)))
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(check)?;
        let mut findings = thread.join().map_err(|_| anyhow::anyhow!("the check ended unexpectedly"))??;
        for finding in &mut findings {
            finding.detail = program.graph.service.secrets.mask(&finding.detail).to_string();
            let advice = finding.advice.map(|it| format!("\n         {it}")).unwrap_or_default();
            out.record(finding, || {
                format!("{:<8} {}: {}{advice}", finding.verdict, finding.check, finding.detail)
            })?;
        }
        Ok(findings.iter().all(|it| it.verdict != Verdict::Problem))
    }
}
