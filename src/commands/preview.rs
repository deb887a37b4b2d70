//! What the webhook would do with the objects in some files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::admit::{Admitter, ExpectedChain, SharedFacts, ray_object::REPORT_LIMIT_MIB};
use crate::decide::keys::{creator::assume_creator, owner_labels};
use crate::decide::{Consequence, Context, PodReport};
use crate::model::{
    APPWRAPPERS, Incoming, Link, Metadata, OwnerReference, PODS, ParentKind, Pod, RayObject, RaySpec, Settings,
    UNKNOWN_UID, parent::is_appwrapper_kind,
};
use crate::sources::{FLEET_KINDS, Manifest, ManifestError, ObjectRef, REVIEW_KIND, Search};

const UNKNOWN_CREATOR: &str = "whoever-applies-it";

#[derive(Debug, Default, Serialize)]
pub struct ObjectPreview {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// What raystamp would add to the object itself.
    pub labels: BTreeMap<String, String>,
    pub pods: Vec<PodReport>,
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

pub struct Previewer<'a> {
    pub admitter: &'a Admitter,
    pub manifests: &'a [Manifest],
}

/// An object to preview, and what was around it.
struct Previewed {
    manifest: Manifest,
    /// `None` is a pod.
    kind: Option<ParentKind>,
    wrapper: Option<String>,
    before: Option<Manifest>,
}

impl Previewer<'_> {
    pub async fn run(&self) -> Result<Vec<ObjectPreview>, ManifestError> {
        let mut previews = Vec::new();
        let mut room = REPORT_LIMIT_MIB << 20;
        for manifest in self.manifests {
            for target in targets(manifest, &self.admitter.inventory.settings)? {
                let mut preview = match target.kind {
                    Some(kind) => self.ray_object(kind, &target, &mut room).await?,
                    None => self.pod(&target.manifest).await?,
                };
                if !preview.pods.is_empty() {
                    preview.warnings.extend(self.missing_namespace(&preview.namespace));
                }
                previews.push(preview);
            }
        }
        Ok(previews)
    }

    fn missing_namespace(&self, name: &str) -> Option<String> {
        let inventory = &self.admitter.inventory;
        let stored = inventory.policies.stored.snapshot("")?;
        let needy: BTreeSet<&str> =
            stored.iter().filter(|policy| policy.compiled.needs_namespace()).map(|policy| &*policy.name).collect();
        (!needy.is_empty() && inventory.namespaces.held(ObjectRef::named("", name)).is_none()).then(|| {
            let policies = Vec::from_iter(needy).join(", ");
            format!("the files don't hold the Namespace {name}, which the policy {policies} reads, so it is assumed to have no labels or annotations; add it with -f")
        })
    }

    async fn pod(&self, manifest: &Manifest) -> Result<ObjectPreview, ManifestError> {
        let pod = Pod { metadata: manifest.object()?.metadata, ..manifest.typed::<Incoming>()?.into_pod() };
        let mut preview = ObjectPreview::of("Pod", &pod.metadata);
        let search = Search::patient(&pod.metadata.namespace);
        let Some((Context { mut chain, link, .. }, _)) = self.admitter.inventory.context(&pod, None, search).await
        else {
            preview.warnings.push("it is not a Ray pod, so it is left alone".to_owned());
            return Ok(preview);
        };
        if let (Link::Label { .. }, Some(cluster)) = (link, chain.first_mut())
            && cluster.uid.is_empty()
        {
            Arc::make_mut(cluster).uid = UNKNOWN_UID.into();
        }
        let shared = SharedFacts::default();
        let expected_chain = (!chain.is_empty()).then_some(ExpectedChain { chain: &chain, shared: &shared });
        if let Some(admitted) = self.admitter.inspect(&pod, expected_chain, search).await {
            preview.pods.push(admitted.report(true));
        }
        Ok(preview)
    }

    async fn ray_object(
        &self,
        kind: ParentKind,
        target: &Previewed,
        room: &mut usize,
    ) -> Result<ObjectPreview, ManifestError> {
        let no_cluster = if kind.is_rays() { check_spec(kind, &target.manifest.child("spec"))? } else { None };
        let mut object = read_ray_object(kind, &target.manifest)?;
        if self.admitter.inventory.settings.record_creator && object.metadata.uid.is_empty() {
            assume_creator(&mut object.metadata, UNKNOWN_CREATOR);
        }
        object.metadata.owner_references.extend(target.wrapper.as_deref().map(|name| OwnerReference {
            api_version: APPWRAPPERS[0].api_version(),
            kind: APPWRAPPERS[0].kind.into(),
            name: name.into(),
            uid: UNKNOWN_UID.into(),
        }));
        let metadata = &object.metadata;
        let mut preview = ObjectPreview::of(kind.as_str(), metadata);
        preview.warnings.extend(no_cluster.map(|warning| warning.to_string()));
        let parent = self.admitter.inventory.new_parent(kind, metadata.clone());
        let search = Search::patient(&metadata.namespace);

        if kind.is_cluster() {
            let (chain, _) = self.admitter.inventory.chain(Arc::new(parent.clone()), search).await;
            let edits = owner_labels::cluster_edits(metadata, &chain);
            preview.labels =
                edits.into_iter().filter_map(|edit| Some((edit.key.to_owned(), edit.value?.into_owned()))).collect();
        }
        preview.pods = self.admitter.report_expected(parent, &object.spec, room, search).await.ok_or_else(|| {
target.manifest.error(format!("the pods' keys and values exceed the limit of {REPORT_LIMIT_MIB} MiB; preview fewer objects or worker groups at a time"))
})?;
        if let Some(declaration) = kind.declaration
            && preview.pods.is_empty()
        {
            let cause = if declaration.pod_label.is_none() {
                "its kind has no podLabel, so only the RayClusters that it owns have Ray pods"
            } else if object.spec.templates.iter().next().is_some() {
                "none of its pod templates has the labels of its kind's podSelector"
            } else {
                "its spec has no pod template, so only its operator knows its pods. Add one of its pods with -f"
            };
            preview.warnings.push(format!("no pod can be shown: {cause}"));
        }
        let old = target.before.as_ref().map(|before| read_ray_object(kind, before)).transpose()?;
        let review = self.admitter.review(kind, &object, old.as_ref(), usize::MAX, search).await;
        for (consequence, shortfall) in review.findings() {
            let message = shortfall.to_string();
            match consequence {
                Consequence::Refused => preview.refusals.push(message),
                Consequence::WouldRefuse => preview.warnings.push(format!("audit: would refuse: {message}")),
                Consequence::Warned => {}
            }
        }
        preview.refusals.extend(review.refusal());
        preview.warnings.extend(review.advice());
        Ok(preview)
    }
}

impl ObjectPreview {
    fn of(kind: &'static str, metadata: &Metadata) -> Self {
        Self {
            kind,
            namespace: metadata.namespace.clone(),
            name: metadata.display_name().to_owned(),
            ..Self::default()
        }
    }
}

/// Gives a warning if the spec describes no cluster.
fn check_spec(kind: ParentKind, spec: &Manifest) -> Result<Option<ManifestError>, ManifestError> {
    spec.child("submitterPodTemplate").check_template()?;
    if kind.is_cluster() {
        spec.check_cluster_spec(kind)?;
    }
    // An object with no spec at all stands only for the parent of a pod.
    let (Some(child), Some(own)) = (kind.child, spec.typed::<Option<RaySpec>>()?) else { return Ok(None) };
    let child_spec = spec.descend(child.spec_path);
    if child_spec.value().is_null() && own.cluster_selector.is_empty() {
        return Ok(Some(
            spec.error(format!("there is no {}, so the pods of its cluster can't be shown", child.spec_path.join("."))),
        ));
    }
    check_spec(child.kind, &child_spec)
}

fn read_ray_object(kind: ParentKind, manifest: &Manifest) -> Result<RayObject, ManifestError> {
    RayObject::new(kind, manifest.object()?).map_err(|error| manifest.error(error))
}

fn targets(manifest: &Manifest, settings: &Settings) -> Result<Vec<Previewed>, ManifestError> {
    let target = |manifest: Manifest, (group, kind): (&str, &str), wrapper: Option<&str>, before: Option<Manifest>| {
        let ray_kind = settings.kind_of(group, kind);
        (ray_kind.is_some() || (group, kind) == ("", "Pod")).then(|| Previewed {
            manifest,
            kind: ray_kind,
            wrapper: wrapper.map(str::to_owned),
            before,
        })
    };
    Ok(match manifest.group_and_kind() {
        _ if manifest.is(REVIEW_KIND)? => {
            let request = manifest.child("request");
            let kind = request.child("kind");
            let before = Some(request.child("oldObject")).filter(|old| !old.value().is_null());
            let is_pod_update = kind.text("kind") == "Pod" && before.is_some();
            let object = Some(request.child("object").in_namespace(request.text("namespace")))
                .filter(|object| !object.value().is_null() && !is_pod_update);
            object
                .and_then(|object| target(object, (kind.text("group"), kind.text("kind")), None, before))
                .into_iter()
                .collect()
        }
        (group, kind) if is_appwrapper_kind(group, kind) => {
            let wrapper = manifest.object()?.metadata;
            let components = manifest.descend(&["spec", "components"]).items().map(|item| item.child("template"));
            let legacy = manifest
                .descend(&["spec", "resources", "GenericItems"])
                .items()
                .map(|item| item.child("generictemplate"));
            let wrapped = |part: Manifest| {
                target(
                    part.clone().in_namespace(&wrapper.namespace),
                    part.group_and_kind(),
                    Some(wrapper.display_name()),
                    None,
                )
            };
            let parts: Vec<Manifest> = components.chain(legacy).filter(|part| !part.value().is_null()).collect();
            for part in &parts {
                part.check_type()?;
                ParentKind::all().try_for_each(|kind| part.is(kind.resource.group_and_kind()).map(drop))?;
            }
            parts.into_iter().filter_map(wrapped).collect()
        }
        (_, kind) if FLEET_KINDS.contains(&kind) => {
            let template = manifest.descend(&["spec", "template"]);
            target(template.clone(), template.group_and_kind(), None, None).into_iter().collect()
        }
        kind => {
            manifest.is(PODS.group_and_kind())?;
            target(manifest.clone(), kind, None, None).into_iter().collect()
        }
    })
}
