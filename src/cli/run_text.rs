//! A run in words, for `runs`, `history` and `why`.

use super::output::course;
use crate::format::{Run, Step};
use crate::value::{Value, brief, spoken_time};

pub fn run_line(run: &Run) -> String {
    let steps: Vec<&str> = run.steps.iter().map(|step| &*step.operation).collect();
    let workflow = run.workflow.as_ref().map(|it| format!("{it} ")).unwrap_or_default();
    format!(
        "{:.0}  run {}  {}  {workflow}[{}]  {}",
        run.time,
        run.id,
        run.node,
        steps.join(", "),
        course(run)
    )
}

/// The same, with the alert that caused it on lines of their own.
pub fn run_with_alert(run: &Run) -> String {
    [run_line(run)].into_iter().chain(alert_lines(run)).collect::<Vec<_>>().join("\n  ")
}

pub fn run_details(run: &Run) -> String {
    let mut lines = vec![run_line(run)];
    if let (Some(event), Some(policy), Some(trigger)) = (&run.event, &run.policy, &run.trigger) {
        lines.push(format!("{} → {policy}/{trigger}", brief(event)));
    }
    lines.extend(alert_lines(run));
    lines
        .extend(run.cause.as_ref().filter(|_| run.alert.is_none()).map(|it| format!("data: {}", it.value())));
    lines.extend((!run.guards.is_empty()).then(|| format!("guards: {}", run.guards.join(", "))));
    lines.extend(hold_lines(run));
    for (index, it) in run.attempts.iter().enumerate() {
        lines.push(format!(
            "{:.0}  attempt {} {}: {}",
            it.ended,
            index + 1,
            it.status,
            it.reason.as_deref().unwrap_or_default()
        ));
    }
    for it in &run.interventions {
        let reason = it.reason.as_deref().map(|reason| format!(": {}", brief(reason))).unwrap_or_default();
        lines.push(format!("{:.0}  {} by {}{reason}", it.time, it.action, it.by));
    }
    for step in &run.steps {
        lines.push(step_line(step));
        lines.extend(step.output.lines().map(|line| format!("{}  | {line}", "  ".repeat(step.level.into()))));
    }
    lines.join("\n  ")
}

pub fn hold_lines(run: &Run) -> impl Iterator<Item = String> {
    run.holds.iter().map(|it| format!("{:.0}  held by {}", it.time, it.reason))
}

pub fn step_line(step: &Step) -> String {
    let mut line = format!("{}{}  {}", "  ".repeat(step.level.into()), step.operation, step.status);
    line.extend(step.host.as_ref().map(|host| format!(" on {host}")));
    line.extend(step.started.map(|started| format!("  from {started:.0}")));
    let length = step
        .started
        .zip(step.ended)
        .map(|(started, ended)| ended.as_millisecond() - started.as_millisecond());
    line.extend(length.map(|it| format!(" for {}", spoken_time(it))));
    line.extend(step.reason.as_ref().map(|reason| format!(": {reason}")));
    line
}

fn alert_lines(run: &Run) -> Vec<String> {
    let Some(alert) = run.cause.as_ref().filter(|_| run.alert.is_some()).map(|it| it.value()) else {
        return Vec::new();
    };
    let section = |name: &str| {
        let Some(Value::Map(entries)) = alert.at(&[name.into()]) else { return None };
        let entries: Vec<String> =
            entries.iter().map(|(key, value)| format!("{}={:?}", brief(key), value.to_string())).collect();
        (!entries.is_empty()).then(|| format!("{name}: {}", entries.join(", ")))
    };
    ["labels", "annotations"].into_iter().filter_map(section).collect()
}
