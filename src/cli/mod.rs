//! The two programs: their flags, and how they print.

mod attr;
mod audit;
mod backtest;
mod backup;
mod client;
mod credentials;
mod diff;
mod doctor;
mod graph;
mod history;
mod import;
mod info;
mod init;
mod install_help;
mod inventory;
mod lifecycle;
mod nodes;
mod notify;
mod output;
mod package;
mod pause;
mod plan;
mod query;
mod reading;
mod reload;
mod replay;
mod run_text;
mod runs;
mod scale;
mod schema;
mod serve;
mod shared;
mod sidecar;
mod spooling;
mod status;
mod test;
mod validate;
mod why;
mod workflow;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[cfg(feature = "fuzz")]
pub use init::alerts_in_rules;
use output::Printer;
use shared::{Common, Destination, Forcing};

/// An event-driven policy trigger engine for TOSCA services.
#[derive(Parser)]
#[command(name = "cuelight", version, arg_required_else_help = true)]
struct Cuelight {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print a script that completes commands and flags in this shell
    #[arg(short, long, value_name = "SHELL")]
    shell_completion: Option<clap_complete::Shell>,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Report every problem in a template
    Validate(validate::Validate),
    /// Create, configure and start the nodes, each after those that it requires
    Deploy(lifecycle::Deploy),
    /// Stop and delete the nodes, in the reverse order
    Undeploy(lifecycle::Undeploy),
    /// Print the template's outputs
    Outputs(Destination),
    /// Print the steps of a deployment in order, with the host of each and why
    Plan(plan::Plan),
    /// Print what the instance has deployed, and its status
    Info(info::Info),
    /// Print how a template differs from the deployed one
    Diff(diff::Diff),
    /// Undeploy what a template changes or removes, and deploy what it changes or adds
    Update(lifecycle::Update),
    /// Run a workflow of the deployed template
    Workflow(workflow::Workflow),
    /// Make a CSAR of a folder
    Package(package::Package),
    /// Unpack a CSAR
    Unpackage(package::Unpackage),
    /// Turn an Ansible inventory into a template of nodes and groups to adopt
    Inventory(inventory::Inventory),
    /// Take one event, wait for its runs and print its decisions
    #[group(skip)]
    Notify {
        #[command(flatten)]
        event: notify::Notify,
        #[command(flatten)]
        forcing: Forcing,
    },
    /// Read or write live attributes
    #[command(subcommand)]
    Attr(attr::Attr),
    /// List the nodes, or add and remove those of a fleet
    Nodes(nodes::Nodes),
    /// Set how many instances a scaled node template has
    Scale(scale::Scale),
    /// Run the engine
    Serve(Box<serve::Serve>),
    /// Show the health of sources, probes and channels; with --nats, each clustered service with its owner and its standbys
    Status(status::Status),
    /// List decisions, runs and refused inputs, oldest first
    History(history::History),
    /// List who changed something or tried to, oldest first
    Audit(audit::Audit),
    /// Show why a trigger did or did not act, clause by clause
    Why(why::Why),
    /// Run policy tests on a virtual clock
    Test(test::Test),
    /// Take a changed template over, with no gap and no lifecycle
    Reload(reload::Reload),
    /// Copy the instance, also while it is being served
    Backup(backup::Backup),
    /// Write a first template with its test, from your inventory and your alerts or as a small example
    Init(init::Init),
    /// Check the disk, NATS, sources, operations, logins and channels, and change nothing
    Doctor(doctor::Doctor),
    /// Print a JSON Schema of templates or of tests, for an editor
    Schema(schema::Schema),
    /// List, show, approve, reject, retry and cancel runs
    Runs(runs::Runs),
    /// Keep triggers from acting: on a node, of a policy, or at all
    Pause(pause::Pause),
    /// End a pause; or with none to end, have guards forget their failures
    Resume(pause::Resume),
    /// Decide a file of envelopes, or the recorded inputs, on a virtual clock, with nothing run or stored
    Replay(replay::Replay),
    /// Evaluate a text expression on the instance or on a template
    Query(query::Query),
    /// Draw the nodes, relationships and triggers, as DOT or Mermaid
    Graph(graph::Graph),
    /// Write the man pages and shell completions of both programs
    InstallHelp(install_help::InstallHelp),
}

/// Whether a command did what was asked. A failure has been explained already.
type Succeeded = bool;

/// Runs the `cuelight` program. `release_memory` has the allocator give back what the calling thread has freed.
pub fn cuelight(release_memory: fn()) -> ExitCode {
    let _ = crate::runtime::engine::RELEASE_THREADS_MEMORY.set(release_memory);
    let Cuelight { command, shell_completion, common } = Cuelight::parse();
    let Some(command) = command else {
        return run(&common, async |out| without_command(shell_completion, &common, out));
    };
    run(&common, async |out| match command {
        Command::Validate(command) => command.run(out),
        Command::Deploy(command) => command.run(&common, out).await,
        Command::Undeploy(command) => command.run(&common, out).await,
        Command::Outputs(destination) => attr::print_outputs(&destination, &common, out),
        Command::Plan(command) => command.run(&common, out),
        Command::Info(command) => command.run(&common, out),
        Command::Diff(command) => command.run(&common, out),
        Command::Update(command) => command.run(&common, out).await,
        Command::Workflow(command) => command.run(&common, out).await,
        Command::Package(command) => command.run(out),
        Command::Unpackage(command) => command.run(out),
        Command::Inventory(command) => command.run(out),
        Command::Notify { event, .. } => event.run(&common, out).await,
        Command::Attr(command) => command.run(&common, out).await,
        Command::Nodes(command) => command.run(&common, out).await,
        Command::Scale(command) => command.run(&common).await,
        Command::Serve(command) => command.run(&common).await,
        Command::Status(command) => command.run(&common, out).await,
        Command::History(command) => command.run(&common, out),
        Command::Audit(command) => command.run(&common, out),
        Command::Why(command) => command.run(&common, out),
        Command::Test(command) => command.run(out),
        Command::Reload(command) => command.run(&common, out).await,
        Command::Backup(command) => command.run(&common, out),
        Command::Init(command) => command.run(out).await,
        Command::Doctor(command) => command.run(&common, out).await,
        Command::Schema(command) => command.run(out),
        Command::Runs(command) => command.run(&common, out).await,
        Command::Pause(command) => command.run(&common, out).await,
        Command::Resume(command) => command.run(&common, out).await,
        Command::Replay(command) => command.run(&common, out),
        Command::Query(command) => command.run(&common, out),
        Command::Graph(command) => command.run(&common, out),
        Command::InstallHelp(command) => command.run([Cuelight::command(), sidecar::Sidecar::command()], out),
    })
}

fn without_command(
    shell: Option<clap_complete::Shell>,
    common: &Common,
    out: &mut Printer,
) -> Result<Succeeded> {
    let mut program = Cuelight::command();
    let mut text = Vec::new();
    match shell {
        Some(shell) => clap_complete::generate(shell, &mut program, "cuelight", &mut text),
        // xOpera's `-v`, with no command, asks for the version.
        None if common.verbose => text = program.render_version().into_bytes(),
        None => program.error(clap::error::ErrorKind::MissingSubcommand, "give a command").exit(),
    }
    out.line(String::from_utf8_lossy(&text).trim_end()).map(|()| true)
}

/// Runs the `notify` program.
pub fn notify() -> ExitCode {
    let sidecar = sidecar::Sidecar::parse();
    run(&sidecar.common, async |out| sidecar.run(out).await)
}

fn run(common: &Common, command: impl AsyncFnOnce(&mut Printer) -> Result<Succeeded>) -> ExitCode {
    let level =
        std::env::var("CUELIGHT_LOG").ok().and_then(|it| it.parse().ok()).unwrap_or(LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| output::Log)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if common.log_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("cuelight", level))
        .try_init();
    #[allow(deprecated, reason = "async-nats uses ring too, so the programs need only one provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut out = Printer::new(common.format);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command(&mut out));
        // A look-up of a host's name may still be blocking.
        runtime.shutdown_background();
        outcome
    });
    match out.finish().and(outcome) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            // A reader such as `head` has seen enough.
            if !error.is::<output::Closed>() {
                output::remark(format_args!("error: {:#}", crate::store::naming_shortage(error)));
                return ExitCode::FAILURE;
            }
            ExitCode::SUCCESS
        }
    }
}
