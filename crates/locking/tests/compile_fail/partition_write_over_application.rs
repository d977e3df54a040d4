use bayplan_locking::{RwLock, Token, rank};

fn with_the_guards_token(partition: &RwLock<rank::Partition, ()>, application: &RwLock<rank::Application, ()>) {
    let mut root = Token::root();
    let mut guard = partition.write(&mut root);
    let (_, token) = guard.split();
    let _application = application.read(token);
}

fn with_the_root_token(partition: &RwLock<rank::Partition, ()>, application: &RwLock<rank::Application, ()>) {
    let mut root = Token::root();
    let _partition = partition.write(&mut root);
    let _application = application.read(&mut root);
}

fn main() {}
