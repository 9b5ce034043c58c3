//! One call of `notify`, against the least that a program could do.

use std::process::Command;
use std::time::Instant;

use async_nats::jetstream;

use crate::drain::server;
use crate::engine::run;
use crate::nats::NEWEST;
use crate::table::Target::AtMost;
use crate::table::{Table, quantile};

const CALLS: usize = 200;

fn median_milliseconds(mut call: impl FnMut()) -> f64 {
    let timed = |_| {
        let started = Instant::now();
        call();
        started.elapsed().as_secs_f64() * 1e3
    };
    quantile(&(0..CALLS).map(timed).collect::<Vec<_>>(), 0.5)
}

pub fn measure(table: &mut Table) {
    let (nats, _) = server(NEWEST);
    let call = |program: &str| {
        assert!(
            Command::new(program)
                .args(["--nats", &nats.url(), "-e", "cpu.check"])
                .status()
                .unwrap()
                .success()
        )
    };
    let publish = async || {
        let context = jetstream::new(async_nats::connect(nats.url()).await.unwrap());
        context
            .publish("cuelight.default.ingest", r#"{"event":"cpu.check"}"#.into())
            .await
            .unwrap()
            .await
            .unwrap();
    };
    let figures = [
        ("/bin/true, ms", None),
        ("a confirmed publish on a new connection, ms", None),
        ("notify, ms", None),
        ("ratio to their sum", Some(AtMost(3.0))),
    ];
    table.measure(figures, || {
        let nothing = median_milliseconds(|| call("/bin/true"));
        let publish = median_milliseconds(|| run(publish()));
        let notify = median_milliseconds(|| call(env!("CARGO_BIN_EXE_notify")));
        [nothing, publish, notify, notify / (nothing + publish)]
    });
}
