//! `usage --idle`: the workloads that hold accelerators and do nothing. A finished job shows that in its objects, and
//! any other cluster's head is asked.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::activity::{self, Activity, Head};
use super::{claims_of, running};
use crate::commands::live::{InspectError, of_pods};
use crate::decide::bill::{Bill, Claims, Holding, Trust};
use crate::decide::diagnose::snapshot::ObjectState;
use crate::model::{Link, Object, ParentKind, Pod, Quantity, Role, Settings, metadata::part};
use crate::sources::{ApiError, ApiServer, Query};

/// With 10 s for each, fifty heads that hang cost twenty seconds.
const AT_ONCE: usize = 32;
const DASHBOARD_PORT: u16 = 8265;

#[derive(Default, Serialize)]
pub struct Idleness {
    pub idle: Vec<Entry>,
    pub unknown: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub namespace: String,
    pub target: String,
    pub gpus: String,
    pub since: Option<Timestamp>,
    pub why: String,
    #[serde(skip)]
    size: Quantity,
}

/// The running pods of one parent.
#[derive(Default)]
struct Members {
    holdings: BTreeMap<Holding, u32>,
    /// Each with its name, the uid of the cluster that owns it, and when it was made.
    heads: Vec<(String, Option<String>, Option<Timestamp>)>,
}

enum Verdict {
    Busy,
    Idle(Option<Timestamp>, &'static str),
    Unknown(String),
}

/// `progress` gets the workloads that are done, and the total.
pub async fn find(
    api: &ApiServer,
    pods: Query,
    settings: &Settings,
    progress: impl Fn(usize, usize),
) -> Result<Idleness, InspectError> {
    let namespace = pods.namespace.clone();
    let mut parents = BTreeMap::<(String, &'static str, String), Members>::new();
    let add = |json: &str| {
        let object: Object = serde_json::from_str(json)?;
        let pod = Pod::read(&object);
        let Some(link) = pod.link(settings) else { return Ok(()) };
        let (kind, name, uid) = match link {
            Link::Owner { name, uid, .. } => (ParentKind::CLUSTER, name, Some(uid.to_owned())),
            Link::Label { name, .. } => (ParentKind::CLUSTER, name, None),
            Link::Declared { kind, name } => (kind, name, None),
            Link::Job { .. } => return Ok(()),
        };
        let members = parents.entry((pod.metadata.namespace.clone(), kind.as_str(), name.to_owned())).or_default();
        if let Some(holding) = Holding::of(&object, &[], settings).filter(Holding::has_accelerator) {
            *members.holdings.entry(holding).or_default() += 1;
        }
        if pod.role(link) == Role::Head && !pod.metadata.is_deleting() {
            members.heads.push((pod.metadata.name.clone(), uid, pod.metadata.creation_timestamp));
        }
        Ok(())
    };
    api.list(&running(pods), add).await.map_err(of_pods)?;
    parents.retain(|_, members| !members.holdings.is_empty());
    let claims = claims_of(parents.values().flat_map(|members| members.holdings.keys()), api, &namespace).await;

    let examine = async |((namespace, kind, name), members): (&(String, &'static str, String), &Members)| {
        let mut target = format!("{kind}/{name}");
        let verdict = if *kind == ParentKind::CLUSTER.as_str() {
            let verdict = of_cluster(api, namespace, name, members, &mut target).await;
            verdict
                .unwrap_or_else(|error| Verdict::Unknown(format!("its objects could not be read: {}", error.briefly())))
        } else {
            Verdict::Unknown("only the head of a RayCluster can be asked".to_owned())
        };
        (namespace.clone(), target, gpus_of(members, &claims), verdict)
    };
    let mut found = Idleness::default();
    let mut verdicts = stream::iter(&parents).map(examine).buffer_unordered(AT_ONCE).enumerate();
    while let Some((done, (namespace, target, size, verdict))) = verdicts.next().await {
        progress(done + 1, parents.len());
        let (list, since, why) = match verdict {
            Verdict::Busy => continue,
            Verdict::Idle(since, why) => (&mut found.idle, since, why.to_owned()),
            Verdict::Unknown(why) => (&mut found.unknown, None, why),
        };
        list.push(Entry { namespace, target, gpus: size.decimal(), since, why, size });
    }
    for list in [&mut found.idle, &mut found.unknown] {
        list.sort_by(|a, b| (b.size, &a.namespace, &a.target).cmp(&(a.size, &b.namespace, &b.target)));
    }
    Ok(found)
}

fn gpus_of(members: &Members, claims: &Claims) -> Quantity {
    let holdings = members.holdings.iter().map(|(holding, pods)| (holding, *pods)).collect();
    Bill::count(&holdings, &[], claims, &Trust::default()).total.gpus
}

/// It changes `target` to the cluster's owner, if it has one.
async fn of_cluster(
    api: &ApiServer,
    namespace: &str,
    name: &str,
    members: &Members,
    target: &mut String,
) -> Result<Verdict, ApiError> {
    let Some(object) = api.read::<Object>(ParentKind::CLUSTER.resource, namespace, name).await? else {
        return Ok(Verdict::Unknown("its RayCluster was not found".to_owned()));
    };
    let spec: Value = part(&object.spec).unwrap_or_default();
    let cluster = ObjectState::of_parent(ParentKind::CLUSTER, object);
    let mut ended = None;
    if let Some(owner) = &cluster.owner {
        *target = format!("{}/{}", owner.kind.as_str(), owner.name);
        if owner.kind == ParentKind::JOB
            && let Some(job) = api.read::<Object>(owner.kind.resource, namespace, &owner.name).await?
        {
            let status = ObjectState::of_parent(owner.kind, job).status;
            if status.has_job_ended() {
                ended = Some(Verdict::Idle(status.end_time, "its job has ended, and it has kept its cluster"));
            } else if status.job_deployment_status != "Waiting" {
                return Ok(Verdict::Busy);
            }
        }
    }
    // The token must reach no pod that only says that it is this cluster's head.
    let mut own = members.heads.iter().filter(|(_, owner, _)| owner.as_ref() == Some(&cluster.uid));
    let (Some((pod, _, created)), None) = (own.next(), own.next()) else {
        return Ok(ended.unwrap_or(Verdict::Unknown("it has no head that runs, or more than one".to_owned())));
    };
    let text = |pointer: &str| spec.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    let secret = (text("/authOptions/mode") == Some("token")).then(|| text("/authOptions/secretName").unwrap_or(name));
    let port = text("/headGroupSpec/rayStartParams/dashboard-port").and_then(|port| port.parse().ok());
    // Someone may have sent other work to a finished job's cluster.
    Ok(match activity::ask(api, Head { namespace, pod, port: port.unwrap_or(DASHBOARD_PORT), secret }).await {
        Ok(Activity::Busy) => Verdict::Busy,
        Ok(Activity::Idle(since)) => {
            ended.unwrap_or(Verdict::Idle(since.or(*created), "it has no job, actor or Serve application"))
        }
        Err(why) => ended.unwrap_or(Verdict::Unknown(why)),
    })
}
