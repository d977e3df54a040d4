use bayplan_locking::{RwLock, Token, rank};

fn queue_then_application(queue: &RwLock<rank::Queue, ()>, application: &RwLock<rank::Application, ()>) {
    let mut root = Token::root();
    let mut guard = queue.read(&mut root);
    let (_, token) = guard.split();
    let _application = application.read(token);
}

fn main() {}
