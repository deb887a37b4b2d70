//! What the commands learn of the installed server from its webhook configuration.

use serde::Deserialize;

use crate::model::{Mode, Registration, Selector, Settings, names};
use crate::sources::{ApiError, ApiServer, kube::registration};

/// As the chart publishes them.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    pub mode: Mode,
    #[serde(flatten)]
    pub settings: Settings,
    /// The names of the chart's ValidatingAdmissionPolicies, and of their bindings.
    #[serde(default)]
    pub admission_policies: Vec<String>,
}

impl Published {
    pub fn of(registration: &Registration) -> Result<Self, String> {
        let annotations = registration.metadata.annotations.as_ref();
        let json =
            annotations.and_then(|map| map.get(names::SETTINGS)).ok_or("the installed chart doesn't publish them")?;
        serde_json::from_str(json).map_err(|error| format!("the annotation {} is unreadable: {error}", names::SETTINGS))
    }
}

pub struct Installation {
    /// Or why they are unknown.
    pub settings: Result<Published, String>,
    /// The webhook's namespaceSelector, if it is registered.
    pub scope: Result<Option<Selector>, ApiError>,
}

impl Installation {
    pub fn warning(&self) -> Option<String> {
        let cause = self.settings.as_ref().err()?;
        Some(format!("could not read the server's settings, so flags and defaults are used: {cause}"))
    }

    pub async fn read(api: &ApiServer, name: Option<&str>) -> Self {
        let found = registration::find(api, name).await;
        let settings = match &found {
            Ok(Some(found)) => Published::of(found),
            Ok(None) => Err("raystamp's webhook configuration was not found".to_owned()),
            Err(error) => Err(error.briefly()),
        };
        Self { settings, scope: found.map(|found| found?.into_scope()) }
    }
}
