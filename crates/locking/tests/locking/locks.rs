//! The locks as locks.

use std::{sync::Barrier, thread};

use bayplan_locking::{Mutex, RwLock, Token, rank};

#[test]
fn threads_that_descend_the_whole_hierarchy_lose_no_update() {
    let cluster = RwLock::<rank::Cluster, _>::new(());
    let partition = RwLock::<rank::Partition, _>::new(0);
    let application = RwLock::<rank::Application, _>::new(0);
    let queue = RwLock::<rank::Queue, _>::new(0);
    let mut node = Mutex::<rank::Node, _>::new(0);
    let work = || {
        let root = &mut Token::root();
        for _ in 0..500 {
            *partition.write(root) += 1;
            *node.lock(root) += 1;

            let mut cluster = cluster.read(root);
            let mut partition = partition.read(cluster.split().1);
            let mut application = application.write(partition.split().1);
            let (count, token) = application.split();
            assert_eq!(*queue.read(token), *count);
            *count += 1;
            *queue.write(token) += 1;
            *node.lock(token) += 1;
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(work);
        }
    });
    assert_eq!((partition.into_inner(), queue.into_inner(), *node.get_mut()), (2000, 2000, 4000));
}

#[test]
fn readers_share_a_lock() {
    let lock = RwLock::<rank::Queue, _>::new(7);
    let both_inside = Barrier::new(2);
    let read = || {
        let mut root = Token::root();
        let guard = lock.read(&mut root);
        both_inside.wait();
        *guard
    };
    assert_eq!(thread::scope(|scope| (scope.spawn(read), read()).0.join().unwrap()), 7);
}

#[test]
fn debug_takes_no_lock() {
    let (rw_lock, mutex) = (RwLock::<rank::Application, _>::new(1), Mutex::<rank::Node, _>::new(2));
    let mut root = Token::root();
    let mut outer = rw_lock.write(&mut root);
    let inner = mutex.lock(outer.split().1);
    assert_eq!(format!("{rw_lock:?} {mutex:?} {inner:?}"), "RwLock<Application> Mutex<Node> 2");
}

#[test]
#[expect(clippy::disallowed_types, reason = "the bare locks are the baseline")]
fn a_lock_is_as_small_as_a_bare_one() {
    assert_eq!(size_of::<Mutex<rank::Node, u8>>(), size_of::<parking_lot::Mutex<u8>>());
    assert_eq!(size_of::<RwLock<rank::Node, u64>>(), size_of::<parking_lot::RwLock<u64>>());
}
