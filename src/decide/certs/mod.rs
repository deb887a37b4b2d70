//! Certificates. `rotation` takes the CA Secret's contents and the time, and says what the Secret should hold next;
//! `pki` issues and verifies for it, and for each replica's own certificate.

pub mod pki;
pub mod rotation;
