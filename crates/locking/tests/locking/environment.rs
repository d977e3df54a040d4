//! Settings are for the whole process, so each of these tests runs in a child of its own.

use std::{
    env, io,
    process::Command,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use bayplan_locking::{
    Mutex, RwLock, Token,
    detector::{self, Problem, Reaction, Report},
    rank,
};

const CHILD: &str = "BAYPLAN_LOCKING_TEST_CHILD";

struct Outcome {
    code: Option<i32>,
    stderr: String,
}

/// Runs `body` in a child with just these variables. There it does not return: the child exits with 0 after
/// `body`, or with 101 if it panics. Every call in one test must pass the same body.
fn child(variables: &[(&str, &str)], body: fn()) -> Outcome {
    if env::var_os(CHILD).is_some() {
        tracing_subscriber::fmt().with_ansi(false).with_writer(io::stderr).init();
        body();
        std::process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("DEADLOCK_")) {
        command.env_remove(name);
    }
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env(CHILD, "1").envs(variables.iter().copied()).output().unwrap();
    Outcome { code: output.status.code(), stderr: String::from_utf8(output.stderr).unwrap() }
}

impl Outcome {
    #[track_caller]
    fn expect(&self, code: i32, text: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(text), "{:?}: {}", self.code, self.stderr);
    }
}

const LOGGED: &str = "ERROR bayplan_locking::detector::dispatch: potential deadlock";
const FINISHED: &str = "took both locks";

fn wrong_order() {
    let (queue, partition) = (Mutex::<rank::Queue, _>::new(()), RwLock::<rank::Partition, _>::new(()));
    let mut root = Token::root();
    let _queue = queue.lock(&mut root);
    drop(partition.read(&mut Token::root()));
    tracing::info!("{FINISHED}");
}

/// Sends reports to the receiver, and carries on after each.
fn capture() -> Receiver<Report> {
    let (sender, receiver) = mpsc::channel();
    detector::configure(|settings| settings.reaction = Reaction::Continue);
    detector::set_handler(move |report| sender.send(report.clone()).unwrap());
    receiver
}

#[test]
fn detection_follows_gos_boolean_spellings() {
    for off in ["0", "f", "F", "false", "False", "FALSE"] {
        child(&[("DEADLOCK_DETECTION_ENABLED", off)], wrong_order).expect(0, FINISHED);
    }
    for on_or_unparsable in ["true", "", "no", "fALSE"] {
        child(&[("DEADLOCK_DETECTION_ENABLED", on_or_unparsable)], wrong_order).expect(101, LOGGED);
    }
}

#[test]
fn deadlock_exit_ends_the_process_with_status_1_after_logging() {
    for on in ["1", "t", "T", "true", "True", "TRUE"] {
        child(&[("DEADLOCK_EXIT", on)], wrong_order).expect(1, LOGGED);
    }
    child(&[("DEADLOCK_EXIT", "yes")], wrong_order).expect(101, LOGGED);
}

#[test]
fn without_the_order_check_a_reentry_is_still_reported() {
    let outcome = child(&[("DEADLOCK_DISABLE_LOCK_ORDER", "true")], || {
        wrong_order();
        let queue = RwLock::<rank::Queue, _>::new(());
        let mut root = Token::root();
        let _first = queue.read(&mut root);
        drop(queue.read(&mut Token::root()));
    });
    outcome.expect(101, FINISHED);
    outcome.expect(101, "already holds this lock");
}

#[test]
fn the_timeout_is_whole_seconds_or_else_the_default() {
    let cases = [("5", "Some(5s)"), ("0", "None"), ("-1", "None"), ("1.5", "Some(60s)"), ("", "Some(60s)")];
    for (value, timeout) in cases {
        child(&[("DEADLOCK_TIMEOUT_SECONDS", value)], || tracing::info!("{:?}", detector::settings()))
            .expect(0, &format!("timeout: {timeout}"));
    }
}

#[test]
fn a_long_wait_names_the_holders_site_and_then_gets_the_lock() {
    let variables = [("DEADLOCK_TIMEOUT_SECONDS", "1"), ("DEADLOCK_DISABLE_LOCK_ORDER", "1")];
    let outcome = child(&variables, || {
        let reports = capture();
        let node = RwLock::<rank::Node, _>::new(0);
        let mut root = Token::root();
        let (held, held_at) = (node.read(&mut root), line!());
        thread::scope(|scope| {
            let (_, wanted_at) = (scope.spawn(|| *node.write(&mut Token::root()) += 1), line!());
            let report = reports.recv_timeout(Duration::from_mins(1));
            drop(held);
            let report = report.unwrap();
            assert_eq!(report.problem, Problem::LongWait(Duration::from_secs(1)));
            assert_eq!((report.wanted.class.name(), report.wanted.site.line()), ("Node", wanted_at));
            assert_eq!(report.held.iter().map(|held| held.site.line()).collect::<Vec<_>>(), [held_at]);
        });
        assert_eq!(node.into_inner(), 1);
    });
    outcome.expect(0, "waited more than 1s");
}

#[test]
fn a_repeated_mistake_reaches_the_handler_once() {
    let outcome = child(&[], || {
        let reports = capture();
        wrong_order();
        wrong_order();
        assert_eq!(
            reports.try_iter().map(|report| report.problem).collect::<Vec<_>>(),
            [Problem::WrongOrder]
        );
    });
    outcome.expect(0, LOGGED);
}

#[test]
fn a_handler_may_take_a_ranked_lock() {
    static SEEN: Mutex<rank::Leaf, u32> = Mutex::new(0);
    let outcome = child(&[], || {
        detector::configure(|settings| settings.reaction = Reaction::Continue);
        detector::set_handler(|_| *SEEN.lock(&mut Token::root()) += 1);
        wrong_order();
        assert_eq!(*SEEN.lock(&mut Token::root()), 1);
    });
    outcome.expect(0, FINISHED);
}

#[test]
fn a_program_can_turn_detection_off() {
    let outcome = child(&[("DEADLOCK_DETECTION_ENABLED", "true")], || {
        detector::disable();
        wrong_order();
    });
    outcome.expect(0, FINISHED);
}
