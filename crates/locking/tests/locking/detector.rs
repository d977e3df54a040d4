//! What the detector reports. Under `strict`, a report is a panic with its text.

use std::panic::{self, AssertUnwindSafe};

use bayplan_locking::{Class, Mutex, RwLock, Token, rank};

mod bank {
    bayplan_locking::hierarchy! {
        [pub(super) Bank],
        [pub(super) Account, pub(super) Journal],
    }
}

fn lock<C: Class>() -> RwLock<C, ()> {
    RwLock::new(())
}

#[track_caller]
fn report(mistake: impl FnOnce()) -> String {
    *panic::catch_unwind(AssertUnwindSafe(mistake)).expect_err("nothing was reported").downcast().unwrap()
}

/// The report for taking `$inner` with a second root token, while `$outer` is held.
macro_rules! nesting {
    ($outer:ident.$hold:ident, $inner:ident.$take:ident) => {
        report(|| {
            let mut root = Token::root();
            let _held = $outer.$hold(&mut root);
            drop($inner.$take(&mut Token::root()));
        })
    };
}

#[test]
fn an_upward_acquisition_is_reported_at_once_with_both_locks_and_sites() {
    let (queue, application) = (lock::<rank::Queue>(), lock::<rank::Application>());
    let mut root = Token::root();
    let (_held, held_at) = (queue.read(&mut root), line!());
    let (text, wanted_at) = (report(|| drop(application.write(&mut Token::root()))), line!());

    let (wanted, held) = text.split_once("; held: ").unwrap();
    assert!(wanted.starts_with("potential deadlock: wrong lock order; wanted: Application lock"), "{text}");
    assert!(wanted.contains(&format!("(exclusive) at {}:{wanted_at}:", file!())), "{text}");
    assert!(held.starts_with("Queue lock"), "{text}");
    assert!(held.contains(&format!("(shared) at {}:{held_at}:", file!())), "{text}");
}

#[test]
fn two_locks_of_one_rank_are_reported() {
    let (first, second) = (lock::<rank::Application>(), lock::<rank::Application>());
    assert!(nesting!(first.read, second.read).contains("wrong lock order"));

    let (queue, node) = (lock::<rank::Queue>(), Mutex::<rank::Node, _>::new(()));
    assert!(nesting!(queue.read, node.lock).contains("wrong lock order"));
}

#[test]
fn anything_under_a_partitions_write_lock_is_reported() {
    let (partition, application, leaf) =
        (lock::<rank::Partition>(), lock::<rank::Application>(), lock::<rank::Leaf>());
    assert!(nesting!(partition.write, application.read).contains("nothing may be locked under"));
    assert!(nesting!(partition.write, leaf.read).contains("nothing may be locked under"));
}

#[test]
fn a_reentry_is_reported_before_it_hangs() {
    let (queue, node) = (lock::<rank::Queue>(), Mutex::<rank::Node, _>::new(()));
    for text in [
        nesting!(node.lock, node.lock),
        nesting!(queue.read, queue.read),
        nesting!(queue.read, queue.write),
        nesting!(queue.write, queue.read),
    ] {
        assert!(text.contains("already holds this lock"), "{text}");
    }
}

#[test]
fn a_declared_hierarchy_is_checked_and_nests_with_no_other() {
    let (bank, account, journal) = (lock::<bank::Bank>(), lock::<bank::Account>(), lock::<bank::Journal>());
    drop(account.write(bank.write(&mut Token::root()).split().1));
    assert!(nesting!(account.read, bank.read).contains("wanted: Bank lock"));
    assert!(nesting!(account.read, journal.read).contains("wanted: Journal lock"));

    let node = lock::<rank::Node>();
    assert!(nesting!(bank.read, node.read).contains("wrong lock order"));
}

#[test]
fn only_the_locks_still_held_count_whatever_the_order_of_release() {
    let (cluster, partition, node) =
        (lock::<rank::Cluster>(), lock::<rank::Partition>(), lock::<rank::Node>());
    let (mut first, mut second) = (Token::root(), Token::root());
    let outer = partition.read(&mut first);
    let inner = node.read(&mut second);
    drop(outer);
    assert!(report(|| drop(partition.read(&mut first))).contains("held: Node lock"));
    drop(inner);
    drop(cluster.write(&mut first));
}
