//! One test's hold on a control plane. An API server takes seconds to start, so tests take turns on the same few.

use std::{fs, ops::Deref, thread};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{
    api::{Api, Schemas},
    chart::{self, is_crd},
    control_plane::ControlPlane,
};

/// The control planes that no test is using, each with the CRDs that it has.
static IDLE: Mutex<Vec<(Option<Schemas>, ControlPlane)>> = Mutex::new(Vec::new());

pub struct Plane {
    api: Api,
    /// `None` only while this is dropped.
    control_plane: Option<ControlPlane>,
    crds: Option<Schemas>,
    is_shared: bool,
    _folder: TempDir,
}

impl Deref for Plane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Plane {
    /// With the Ray, Volcano, AppWrapper and RayPodPolicy CRDs.
    pub fn start() -> Self {
        Self::shared(Some(Schemas::Small))
    }

    /// The same, for a test that depends on what KubeRay's own schemas prune, default or refuse.
    pub fn with_real_schemas() -> Self {
        Self::shared(Some(Schemas::Real))
    }

    /// With no CRDs.
    pub fn bare() -> Self {
        Self::shared(None)
    }

    /// For a test that restarts the API server, reads its metrics, or changes one of the usual CRDs. Also for one that
    /// counts a replica's reads, since a leader replays the deaths of earlier tests' pods, and looks for their parents.
    pub fn unshared(schemas: Schemas, apiserver_flags: &[&str]) -> Self {
        let plane = Self::new(ControlPlane::start(apiserver_flags), Some(schemas), false);
        plane.install_all_crds(schemas);
        plane
    }

    fn shared(crds: Option<Schemas>) -> Self {
        let idle = IDLE.lock().extract_if(.., |(other, _)| *other == crds).next();
        if let Some((_, control_plane)) = idle {
            return Self::new(control_plane, crds, true);
        }
        let mut control_plane = ControlPlane::start(&[]);
        if let Some(schemas) = crds {
            control_plane.api.install_all_crds(schemas);
            // The API server delays each create by 2 s while a CRD is new.
            control_plane.api.create(chart::render(&[]).iter().find(|object| is_crd(object)).unwrap());
        }
        control_plane.keep_for_reuse();
        Self::new(control_plane, crds, true)
    }

    fn new(control_plane: ControlPlane, crds: Option<Schemas>, is_shared: bool) -> Self {
        let folder = TempDir::new().unwrap();
        for name in ["ca.crt", "ca.key", "tls.crt", "tls.key"] {
            fs::copy(control_plane.certs.path().join(name), folder.path().join(name)).unwrap();
        }
        let api = Api::new(control_plane.api.url.clone(), folder.path());
        Self { api, control_plane: Some(control_plane), crds, is_shared, _folder: folder }
    }

    /// Only a plane that is `unshared` may be changed.
    pub fn processes(&mut self) -> &mut ControlPlane {
        assert!(!self.is_shared);
        self.control_plane.as_mut().unwrap()
    }

    /// A loopback address that no other plane has. The API server has the host 1, and the webhook's Service 10.
    pub fn address(&self, host: u8) -> String {
        format!("{}.{host}", self.control_plane.as_ref().unwrap().net)
    }

    /// Where the API server looks for the webhook.
    pub fn service_ip(&self) -> String {
        self.address(10)
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        if let Some(control_plane) = self.control_plane.take().filter(|_| self.is_shared && !thread::panicking()) {
            control_plane.wipe();
            IDLE.lock().push((self.crds, control_plane));
        }
    }
}
