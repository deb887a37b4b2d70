//! What the CA Secret should hold next. Any replica may take a step; the Secret's resourceVersion
//! lets only one of them succeed.

use std::collections::BTreeMap;

use super::pki::{self, PemPair};

pub type SecretData = BTreeMap<String, Vec<u8>>;

const SIGNER: [&str; 2] = ["ca.crt", "ca.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];
const RETIRED: [&str; 2] = ["retired.crt", "retired.until"];

/// The newest are kept. Each rotation renews the wait, so a run of them would otherwise keep them all.
const RETIRED_LIMIT: usize = 3;

pub struct Authority {
    /// Signs the replicas' certificates.
    pub signer: PemPair,
    /// Trusted, and about to sign.
    next: Option<PemPair>,
    /// Certificates that stay trusted until this time, for replicas that still serve from them.
    retired: Option<(String, i64)>,
}

pub struct Circumstances<'a> {
    pub now: i64,
    /// What the webhook configuration trusts now.
    pub published: &'a [u8],
    /// Whether every API server must by now have seen this certificate in the bundle.
    pub has_settled: &'a (dyn Fn(&PemPair) -> bool + Sync),
    pub retirement_seconds: i64,
    pub forced: bool,
}

pub fn step(stored: &SecretData, at: &Circumstances<'_>) -> Result<Authority, rcgen::Error> {
    let texts = |keys: [&str; 2]| {
        let [first, second] = keys.map(|key| String::from_utf8(stored.get(key)?.clone()).ok());
        first.zip(second)
    };
    let ca = |keys: [&str; 2]| {
        texts(keys).map(|(certificate, key)| PemPair { certificate, key }).filter(|ca| ca.can_sign(at.now))
    };
    let retire = |pems: &[&[u8]]| {
        let certificates = pki::first_certificates(&pems.concat(), RETIRED_LIMIT);
        (!certificates.is_empty()).then(|| (certificates, at.now + at.retirement_seconds))
    };
    let retired = texts(RETIRED).and_then(|(pem, until)| Some((pki::normalized(pem.as_bytes()), until.parse().ok()?)));
    let retired = retired.filter(|(_, until)| at.now < *until);

    let Some(signer) = ca(SIGNER) else {
        // New, emptied or damaged. Running replicas still serve from what is published.
        return Ok(Authority { signer: pki::new_ca(at.now)?, next: None, retired: retire(&[at.published]) });
    };
    Ok(match ca(NEXT) {
        Some(next) if (at.has_settled)(&next) => {
            let earlier = retired.map(|(pem, _)| pem).unwrap_or_default();
            Authority {
                retired: retire(&[signer.certificate.as_bytes(), earlier.as_bytes()]),
                signer: next,
                next: None,
            }
        }
        None if at.forced || signer.is_due(at.now) => Authority { signer, next: Some(pki::new_ca(at.now)?), retired },
        next => Authority { signer, next, retired },
    })
}

impl Authority {
    pub fn bundle(&self) -> String {
        let next = self.next.as_ref().map_or("", |next| &next.certificate);
        let retired = self.retired.as_ref().map_or("", |(pem, _)| pem);
        pki::normalized([&self.signer.certificate, next, retired].join("\n").as_bytes())
    }

    pub fn is_rotating(&self) -> bool {
        self.next.is_some() || self.retired.is_some()
    }

    /// `stored` with our keys replaced. Keys that we don't know stay.
    pub fn written_over(&self, stored: &SecretData) -> SecretData {
        let pair = |ca: &PemPair| [ca.certificate.clone(), ca.key.clone()];
        let retired = self.retired.as_ref().map(|(pem, until)| [pem.clone(), until.to_string()]);
        let mut data = stored.clone();
        for (keys, values) in
            [(SIGNER, Some(pair(&self.signer))), (NEXT, self.next.as_ref().map(pair)), (RETIRED, retired)]
        {
            data.retain(|key, _| !keys.contains(&key.as_str()));
            data.extend(keys.map(str::to_owned).into_iter().zip(values.into_iter().flatten().map(String::into_bytes)));
        }
        data
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;
    const YEAR: i64 = 365 * 24 * 3600;

    #[derive(Default)]
    struct Cluster {
        secret: SecretData,
        bundle: String,
    }

    impl Cluster {
        fn step(&mut self, now: i64, settled: bool, forced: bool) -> PemPair {
            let at = Circumstances {
                now,
                published: self.bundle.as_bytes(),
                has_settled: &|_| settled,
                retirement_seconds: 900,
                forced,
            };
            let authority = step(&self.secret, &at).unwrap();
            (self.secret, self.bundle) = (authority.written_over(&self.secret), authority.bundle());
            authority.signer
        }

        fn trusts(&self, ca: &PemPair, now: i64) -> bool {
            let leaf = pki::new_leaf(ca, &["a.svc".into()], now).unwrap().load().unwrap();
            pki::verify(&leaf.cert, "a.svc", self.bundle.as_bytes(), now).is_ok()
        }
    }

    #[test]
    fn an_empty_secret_is_filled_once_and_foreign_keys_stay() {
        let mut cluster = Cluster { secret: [("note".into(), vec![1])].into(), ..Cluster::default() };
        let signer = cluster.step(START, true, false);
        let filled = cluster.secret.clone();
        assert_eq!(filled.keys().collect::<Vec<_>>(), ["ca.crt", "ca.key", "note"]);
        cluster.step(START + 6 * YEAR, true, false);
        assert!(cluster.secret == filled && cluster.trusts(&signer, START));
    }

    #[test]
    fn both_cas_are_trusted_through_a_rotation() {
        for (now, forced) in [(START + 1, true), (START + 7 * YEAR, false)] {
            let mut cluster = Cluster::default();
            let old = cluster.step(START, false, false);
            assert!(cluster.step(now, false, forced) == old);
            assert!(cluster.step(now, false, false) == old, "the new CA signed before it had settled");
            let introduced = Cluster { bundle: cluster.bundle.clone(), ..Cluster::default() };
            let new = cluster.step(now, true, false);
            assert!(new != old && introduced.trusts(&new, now));
            cluster.step(now + 899, true, false);
            assert!(cluster.trusts(&old, now) && cluster.trusts(&new, now));
            cluster.step(now + 900, true, false);
            assert!(!cluster.trusts(&old, now) && cluster.trusts(&new, now));
        }
    }

    #[test]
    fn the_bundle_does_not_grow_with_each_rotation() {
        let mut cluster = Cluster::default();
        let signers: Vec<_> = (0..20).map(|second| cluster.step(START + second, true, true)).collect();
        assert!(cluster.bundle.matches("BEGIN").count() <= 2 + RETIRED_LIMIT);
        assert!(signers[16..].iter().all(|recent| cluster.trusts(recent, START + 20)));
    }

    #[test]
    fn a_damaged_secret_gets_a_new_ca_and_the_published_one_stays_trusted() {
        let other = pki::new_ca(START).unwrap();
        let leaf = pki::new_leaf(&other, &["a.svc".into()], START).unwrap();
        for damage in [
            vec![("ca.crt", vec![]), ("ca.key", vec![])],
            vec![("ca.crt", vec![0xff])],
            vec![("ca.key", other.key.into_bytes())],
            vec![("ca.crt", leaf.certificate.into_bytes()), ("ca.key", leaf.key.into_bytes())],
        ] {
            let mut cluster = Cluster::default();
            let old = cluster.step(START, false, false);
            cluster.secret.extend(damage.into_iter().map(|(key, value)| (key.to_owned(), value)));
            let new = cluster.step(START, false, false);
            assert!(new != old && cluster.trusts(&old, START) && cluster.trusts(&new, START));
        }
    }
}
