//! A store answers look-ups for one kind of object. Its `index` holds a `record` of all of them, or only those in the
//! `memo` that every kind shares. It is `watched` on the server, and `fixed` for files and commands. Whatever the index
//! lacks is one shared live read, by `look_up`, within the bounds of a `search`.

mod fixed;
mod index;
mod look_up;
mod memo;
mod record;
mod search;
mod watched;

pub use self::{
    fixed::ObjectSource,
    index::Holding,
    look_up::Store,
    memo::Memo,
    record::{Change, Found, ObjectRef, Record},
    search::Search,
    watched::Subscription,
};
