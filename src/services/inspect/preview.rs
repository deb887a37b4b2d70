//! What the webhook would do with the objects in some files.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    decide::{
        blueprint::Blueprint,
        context::{Context, Gap},
        gang::Membership,
        owned,
        plan::plan,
        prospects::{UNKNOWN_UID, prospects},
        report::{PodReport, SizeReport},
        review::Subject,
        validation::Consequence,
    },
    model::{
        metadata::{Metadata, Object},
        parent::{Parent, ParentKind, is_appwrapper_kind},
        pod::{Link, Pod},
        ray_spec::RayObject,
    },
    sources::{
        inventory::{Inventory, Search},
        manifests::{Manifest, ManifestError},
    },
};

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
    pub inventory: &'a Inventory,
    pub manifests: &'a [Manifest],
    /// `--on-error deny`
    pub denies: bool,
}

/// An object to preview, and what was around it.
struct Target {
    manifest: Manifest,
    /// `None` is a pod.
    kind: Option<ParentKind>,
    wrapper: Option<String>,
    before: Option<Manifest>,
}

impl Previewer<'_> {
    pub async fn run(&self) -> Result<Vec<ObjectPreview>, ManifestError> {
        let mut previews = Vec::new();
        for manifest in self.manifests {
            for target in targets(manifest)? {
                previews.push(match target.kind {
                    Some(kind) => self.ray_object(kind, &target).await?,
                    None => self.pod(&target.manifest).await?,
                });
            }
        }
        Ok(previews)
    }

    async fn pod(&self, manifest: &Manifest) -> Result<ObjectPreview, ManifestError> {
        let pod = Pod { metadata: manifest.object()?.metadata, ..manifest.typed::<Subject<'_>>()?.into_pod() };
        let mut preview = ObjectPreview::of("Pod", &pod.metadata);
        let Some(mut context) = self.inventory.context(&pod, Search::patient(&pod.metadata.namespace)).await else {
            preview.warnings.push("it is not a Ray pod, so it is left alone".to_owned());
            return Ok(preview);
        };
        if let (Link::Label { .. }, Some(cluster)) = (context.link, context.chain.first_mut())
            && cluster.uid.is_empty()
        {
            Arc::make_mut(cluster).uid = UNKNOWN_UID.into();
        }
        let cluster = self
            .manifests
            .iter()
            .rev()
            .filter(|manifest| manifest.group_and_kind() == ("ray.io", "RayCluster"))
            .find_map(|manifest| {
                manifest.object().ok().filter(|object| {
                    object.metadata.namespace == pod.metadata.namespace
                        && Some(&*object.metadata.name) == context.link.cluster_name()
                })
            });
        preview.add(report(&pod, context, &cluster.unwrap_or_default().spec), self.denies);
        Ok(preview)
    }

    async fn ray_object(&self, kind: ParentKind, target: &Target) -> Result<ObjectPreview, ManifestError> {
        let metadata = target.manifest.object()?.metadata;
        let object: RayObject<'_> = target.manifest.typed()?;
        let cluster_spec = target.manifest.descend(match kind {
            ParentKind::Cluster | ParentKind::LegacyCluster => &["spec"][..],
            ParentKind::Job => &["spec", "rayClusterSpec"],
            ParentKind::Service => &["spec", "rayClusterConfig"],
            ParentKind::CronJob => &["spec", "jobTemplate", "rayClusterSpec"],
        });
        target.manifest.check_templates()?;
        if kind != ParentKind::LegacyCluster {
            cluster_spec.check_cluster_spec()?;
        }
        let mut preview = ObjectPreview::of(kind.name(), &metadata);
        let mut parent = Parent::new(kind, metadata.clone());
        parent.appwrapper = target.wrapper.as_deref().map(Into::into).or(parent.appwrapper);
        let search = Search::patient(&metadata.namespace);

        if kind.is_cluster() {
            let (chain, _) = self.inventory.chain(Arc::new(parent.clone()), search).await;
            let edits = owned::cluster_edits(&metadata, &chain);
            preview.labels =
                edits.into_iter().filter_map(|edit| Some((edit.key.to_owned(), edit.value?.into_owned()))).collect();
        }
        for found in prospective(self.inventory, parent, &object, cluster_spec.value(), &metadata.namespace).await {
            preview.add(found, self.denies);
        }
        let old: Option<RayObject<'_>> = target.before.as_ref().map(Manifest::typed).transpose()?;
        let review = self.inventory.review(kind, &object, old.as_ref(), search).await;
        for (consequence, shortfall) in review.findings() {
            let message = shortfall.to_string();
            match consequence {
                Consequence::Refused => preview.refusals.push(message),
                Consequence::WouldRefuse => preview.warnings.push(format!("audit: would refuse: {message}")),
                Consequence::Warned => {}
            }
        }
        preview.refusals.extend(review.refusal);
        preview.warnings.extend(review.advice);
        Ok(preview)
    }
}

impl ObjectPreview {
    fn of(kind: &'static str, metadata: &Metadata<'_>) -> Self {
        Self {
            kind,
            namespace: metadata.namespace.to_string(),
            name: metadata.display_name().to_owned(),
            ..Self::default()
        }
    }

    fn add(&mut self, (report, refusal): (PodReport, Option<Gap>), denies: bool) {
        let refusal = refusal.filter(|_| denies).map(|gap| format!("its pods: {gap}"));
        self.refusals.extend(refusal.filter(|refusal| !self.refusals.contains(refusal)));
        self.pods.push(report);
    }
}

/// A report for each pod that a Ray object will have, with what `--on-error deny` would refuse it for.
pub async fn prospective(
    inventory: &Inventory,
    mut parent: Parent,
    object: &RayObject<'_>,
    cluster_spec: &Value,
    namespace: &str,
) -> Vec<(PodReport, Option<Gap>)> {
    if parent.uid.is_empty() {
        parent.uid = UNKNOWN_UID.into();
    }
    let (search, mut reports) = (Search::patient(namespace), Vec::new());
    let (chain, _) = inventory.chain(Arc::new(parent), search).await;
    for prospect in prospects(&object.spec, &chain) {
        if let Some(mut context) = inventory.prospect_context(&prospect, search).await {
            inventory.find_group(&prospect.pod, &mut context, search).await;
            reports.push(report(&prospect.pod, context, cluster_spec));
        }
    }
    reports
}

/// As at admission, a group that can't be drawn up is a gap, and the pod is planned again without it.
fn report(pod: &Pod<'_>, mut context: Context<'_>, cluster_spec: &Value) -> (PodReport, Option<Gap>) {
    let creates = matches!(
        plan(pod, &context, &context.policies.enforced).gang.membership,
        Membership::Create(_) | Membership::Adopt(_)
    );
    let mut size = None;
    if let Some(cluster) = context.cluster().filter(|_| creates) {
        // A cluster that is suspended, or runs elsewhere, has no pods here; this is about the ones that it will have.
        let mut spec = cluster_spec.clone();
        json_patch::merge(&mut spec, &json!({"suspend": null, "managedBy": null}));
        let metadata = Metadata {
            labels: cluster.labels.clone(),
            annotations: cluster.annotations.clone(),
            ..Metadata::default()
        };
        match Blueprint::new(&Object { metadata, spec, ..Object::default() }, &context.policies.enforced, &[]) {
            Ok(Blueprint { size: gang, queue, .. }) => {
                size = Some(SizeReport { min_member: gang.members, min_resources: gang.spelled_resources(), queue })
            }
            Err(unfit) => context.lose_group(unfit),
        }
    }
    let mut report = PodReport::new(pod, &context, &plan(pod, &context, &context.policies.enforced));
    report.gang.size = size;
    (report, context.refusal().cloned())
}

fn targets(manifest: &Manifest) -> Result<Vec<Target>, ManifestError> {
    let target = |manifest: Manifest, (group, kind): (&str, &str), wrapper: Option<&str>, before: Option<Manifest>| {
        let ray_kind = ParentKind::of(group, kind);
        (ray_kind.is_some() || (group, kind) == ("", "Pod")).then(|| Target {
            manifest,
            kind: ray_kind,
            wrapper: wrapper.map(str::to_owned),
            before,
        })
    };
    Ok(match manifest.group_and_kind() {
        ("admission.k8s.io", "AdmissionReview") => {
            let request = manifest.child("request");
            let (kind, before) =
                (request.child("kind"), Some(request.child("oldObject")).filter(|old| !old.value().is_null()));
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
            parts.iter().try_for_each(Manifest::check_type)?;
            parts.into_iter().filter_map(wrapped).collect()
        }
        kind => target(manifest.clone(), kind, None, None).into_iter().collect(),
    })
}
