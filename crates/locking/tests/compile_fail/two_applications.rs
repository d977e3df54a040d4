use bayplan_locking::{RwLock, Token, rank};

fn nested(first: &RwLock<rank::Application, ()>, second: &RwLock<rank::Application, ()>) {
    let mut root = Token::root();
    let mut guard = first.read(&mut root);
    let (_, token) = guard.split();
    let _second = second.read(token);
}

fn main() {}
