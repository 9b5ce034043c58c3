//! Starts steps in the order in which they were committed, on the thread of operations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tracing::warn;

use super::{Control, Handle};
use crate::format::{Command, StepOrder, StepResult};
use crate::runtime::executors::{Dispatcher, Shortage};

/// How long starts may keep the thread from the steps that have begun.
const LONGEST_TURN: Duration = Duration::from_millis(1);

/// The task ends when the sender is dropped.
pub fn spawn(
    dispatcher: Arc<Dispatcher>,
    handle: Handle,
    operations: &tokio::runtime::Handle,
) -> UnboundedSender<Vec<StepOrder>> {
    let (sender, mut batches) = unbounded_channel::<Vec<StepOrder>>();
    let shared = Arc::new((dispatcher, handle));
    operations.spawn(async move {
        while let Some(orders) = batches.recv().await {
            let mut turn_began = Instant::now();
            for order in orders {
                let shared = shared.clone();
                let mut step = Box::pin(async move {
                    let (dispatcher, handle) = &*shared;
                    handle.control(Control::Result(order.run, run(&order, dispatcher, handle).await));
                });
                // Each goes as far as it can before the next begins. Spawned tasks have no order.
                if unconstrained(&mut step).now_or_never().is_none() {
                    tokio::spawn(step);
                }
                if turn_began.elapsed() > LONGEST_TURN {
                    yield_now().await;
                    turn_began = Instant::now();
                }
            }
        }
    });
    sender
}

/// Its event has been acknowledged, so a step that lacks room waits for some.
async fn run(order: &StepOrder, dispatcher: &Dispatcher, handle: &Handle) -> StepResult {
    let keep_node = |milliseconds| handle.tell(Command::KeepNode { run: order.run, milliseconds });
    let mut has_warned = false;
    loop {
        let cause = match dispatcher.run(order, &keep_node).await {
            Ok(result) => return result,
            Err(Shortage(cause)) => cause,
        };
        if !std::mem::replace(&mut has_warned, true) {
            warn!(run = &*order.run_id, "{}; the step waits until it can start", order.secrets.mask(&cause));
        }
        let _stall = handle.health.stall();
        if let Err(result) = dispatcher.wait_for_room(order).await {
            return result;
        }
    }
}
