use bayplan_locking::{MutexGuard, ReadGuard, WriteGuard, rank::Node};

fn spawn(_: impl Future + Send) {}

fn mutex(guard: MutexGuard<'static, Node, ()>) {
    spawn(async move { drop(guard) });
}

fn read(guard: ReadGuard<'static, Node, ()>) {
    spawn(async move { drop(guard) });
}

fn write(guard: WriteGuard<'static, Node, ()>) {
    spawn(async move { drop(guard) });
}

fn main() {}
