//! One engine, and one service.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::{Listening, Serve, grace_period, own};
use crate::cli::client::Signals;
use crate::cli::reload::keep_current;
use crate::cli::shared::requester;
use crate::http::Services;
use crate::runtime::engine::{Engine, Intent, Options, fingerprint, no_instance, unless_superseded};
use crate::runtime::nats::{Bus, ConnectMode, StreamChoice};
use crate::store::Instance;

impl Serve {
    pub(super) async fn run_alone(self, instance: Instance) -> Result<()> {
        let program = self.template.is_given().then(|| self.template.compile(&instance)).transpose()?;
        if program.is_none() && !instance.exists() {
            return Err(no_instance(&instance));
        }
        let rules = self.api.rules()?;
        let mut subjects = self.subjects()?;
        let addresses = self.api.addresses(&rules).await?;
        for pattern in &self.subscribe {
            subjects.subscribe(pattern.clone());
        }
        let owner = own(&instance).await?;
        let listener = self.api.bind(&addresses).await?;
        let given = program.as_ref().map(|it| fingerprint(&it.bundle));
        let program = program.map(|it| unless_superseded(it, &instance)).transpose()?.flatten();
        let mut signals = Signals::listen()?;
        let hangups = signal(SignalKind::hangup())?;
        let bus = match self.running.nats.access()? {
            Some(access) => Some(Bus::connect(&access, ConnectMode::Wait).await?),
            None => None,
        };
        let name = subjects.service.clone();
        let stream = StreamChoice::new(&subjects, self.stream.clone(), self.from_start);
        let options = Options {
            settings: self.settings(),
            intent: if self.deploy { Intent::ServeAsStored } else { Intent::Serve },
            program,
            retention: Some(self.retention()),
            bus,
            service: Some((subjects, stream)),
            leadership: None,
            requester: Some(requester("serve")),
        };
        let mut engine = Engine::start(owner, options)?;
        let services = Services::new(rules, Some(&name), listener.local_addr()?);
        if let Some(given) = given {
            std::fs::write(instance.given(), given)?;
        }
        services.add(&name, engine.handle.clone());
        let api = Listening::start(listener, services)?;
        tokio::spawn(keep_current(self.template, engine.handle.clone(), hangups, self.watch));
        let serve = async {
            if self.deploy
                && let Err(cause) = engine.handle.deploy(requester("serve")).await
            {
                return Some(cause);
            }
            engine.serve().await
        };
        let fault = tokio::select! {
            fault = serve => fault,
            () = signals.next() => None,
        };
        engine.stop();
        engine.finish(grace_period(self.grace, &mut signals)).await?;
        api.close().await;
        fault.map_or(Ok(()), Err)
    }
}
