use bayplan_locking::{RwLock, Token, rank};

fn after_unlocking(application: &RwLock<rank::Application, ()>, queue: &RwLock<rank::Queue, ()>) {
    let mut root = Token::root();
    let mut guard = application.read(&mut root);
    let (_, token) = guard.split();
    drop(guard);
    let _queue = queue.read(token);
}

fn main() {}
