use bayplan_locking::{Mutex, Token, rank};

fn with_the_leafs_token(queue: &Mutex<rank::Queue, ()>, node: &Mutex<rank::Node, ()>) {
    let mut root = Token::root();
    let mut guard = queue.lock(&mut root);
    let (_, token) = guard.split();
    let _node = node.lock(token);
}

fn with_one_token_twice(queue: &Mutex<rank::Queue, ()>, node: &Mutex<rank::Node, ()>) {
    let mut root = Token::root();
    let _queue = queue.lock(&mut root);
    let _node = node.lock(&mut root);
}

fn main() {}
