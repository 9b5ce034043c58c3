//! Three engines on three NATS servers, in containers, under load and faults. `scripts/faults` runs many.

mod checker;
mod disk;
mod load;
mod rig;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use checker::Evidence;
use fastrand::Rng;
use load::Load;
use rig::Rig;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillOwner,
    /// Its operations go on.
    FreezeOwner,
    /// They are frozen too.
    FreezeOwnersMachine,
    CutOffOwner,
    LoseServer,
    RestartAllServers,
    RollingRestart,
    ClockJump,
}

const FAULTS: [Fault; 8] = [
    Fault::KillOwner,
    Fault::FreezeOwner,
    Fault::ClockJump,
    Fault::CutOffOwner,
    Fault::LoseServer,
    Fault::FreezeOwnersMachine,
    Fault::RestartAllServers,
    Fault::RollingRestart,
];

fn pause(random: &mut Rng, milliseconds: std::ops::Range<u64>) {
    sleep(Duration::from_millis(random.u64(milliseconds)));
}

/// Brings the fault about, and mends it.
fn inflict(fault: Fault, rig: &Rig, random: &mut Rng) {
    let owner = rig.owner();
    let other = random.usize(..3);
    // Past the default lease of 3 s, and within the operations' timeout.
    let long = 4_000..6_000;
    match fault {
        Fault::KillOwner => {
            rig.kill_engine(owner);
            pause(random, 200..5_000);
            if random.u8(..4) == 0 {
                rig.wipe_disk(owner);
            }
            rig.start_engine(owner);
        }
        Fault::FreezeOwner => {
            rig.signal_engine(owner, "STOP");
            pause(random, long);
            rig.signal_engine(owner, "CONT");
        }
        Fault::FreezeOwnersMachine => rig.while_paused(owner, || pause(random, long)),
        Fault::CutOffOwner => rig.while_cut_off(owner, || pause(random, long)),
        Fault::LoseServer => rig.without_servers(&[other], || pause(random, 2_000..8_000)),
        Fault::RestartAllServers => rig.without_servers(&[0, 1, 2], || pause(random, 100..2_000)),
        Fault::RollingRestart => {
            for engine in (0..3).map(|it| (it + other) % 3) {
                rig.stop_engine(engine);
                rig.start_engine(engine);
                rig.wait_until_ready();
            }
        }
        // A standby's too, so that the next takeover meets a clock that differs.
        Fault::ClockJump => {
            for engine in [owner, other] {
                rig.set_clock(engine, [-7_200, -60, 60, 7_200][random.usize(..4)]);
            }
            pause(random, 500..1_500);
        }
    }
}

fn suffer(rig: &Rig, faults: &[Fault], random: &mut Rng) -> Evidence {
    let load = Load::start(rig, random.u64(..));
    for (number, fault) in faults.iter().enumerate() {
        pause(random, 300..1_500);
        println!("fault {}: {fault:?}", number + 1);
        inflict(*fault, rig, random);
        // Every third follows before all is well again.
        if number % 3 != 0 {
            rig.wait_until_ready();
        }
    }
    sleep(Duration::from_secs(2));
    Evidence::gather(rig, load.stop())
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

#[test]
fn no_event_is_lost_no_operation_starts_twice_and_no_guard_is_exceeded() {
    let count = setting("FAULTS", FAULTS.len() as u64);
    let seed = setting("FAULT_SEED", 1);
    let mut random = Rng::with_seed(seed);
    let mut faults = Vec::new();
    while faults.len() < count as usize {
        let mut round = FAULTS;
        random.shuffle(&mut round);
        faults.extend(round);
    }
    faults.truncate(count as usize);
    let rig = Rig::start(&[]);
    let evidence = suffer(&rig, &faults, &mut random);
    let mut counts = BTreeMap::new();
    faults.iter().for_each(|it| *counts.entry(it).or_insert(0) += 1);
    println!("seed {seed}: {counts:?}\n{}", evidence.summary());
    let mut violations = evidence.violations();
    violations.extend(evidence.differences_between(&rig));
    assert!(
        violations.is_empty(),
        "{} violations:\n{}",
        violations.len(),
        violations[..violations.len().min(30)].join("\n")
    );
    assert!(evidence.epochs() > count as usize / 4, "too few faults led to a takeover");
}

#[test]
fn without_fencing_the_checker_finds_a_double_run() {
    let rig = Rig::start(&[("CUELIGHT_TEST_UNFENCED", "1")]);
    let load = Load::start(&rig, 1);
    let first = rig.owner();
    let has_acted_in = |epoch: &str| rig.site.lines("acts").iter().filter(|it| it.ends_with(epoch)).count();
    rig.wait_until("the first owner acts", || has_acted_in(" 1") > 10);
    rig.signal_engine(first, "STOP");
    rig.wait_until("another does", || has_acted_in(" 2") > 10);
    let before = has_acted_in(" 1");
    rig.signal_engine(first, "CONT");
    rig.wait_until("the first goes on", || has_acted_in(" 1") > before + 30);
    let violations = Evidence::as_it_stands(&rig, load.stop()).violations();
    let doubles: Vec<_> = violations.iter().filter(|it| it.contains("started twice")).collect();
    println!("{} double runs, such as: {}", doubles.len(), doubles.first().expect("a double run"));
}
