use bayplan_locking::{Mutex, RwLock, Token, rank::Node};

/// `Send`, with an error that quotes neither the standard library nor a dependency.
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn send(_: impl Sendable) {}

fn main() {
    let (mutex, rw_lock) = (Mutex::<Node, _>::new(()), RwLock::<Node, _>::new(()));
    send((&mutex, &rw_lock));

    send(Token::root());
    send(mutex.lock(&mut Token::root()));
    send(rw_lock.read(&mut Token::root()));
    send(rw_lock.write(&mut Token::root()));
}
