//! Why a job whose pods are well does nothing. Ray's autoscaler says in the driver's log what it can't place, in the
//! same words whatever the reason. The cluster's spec tells the reasons apart.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::cause::{Demand, RayLack};
use super::errors::{is_of_memory_monitor, memory_kill};
use super::logs::{Line, Log, span_of};
use super::ray_nodes::{NodeGroup, RayAmounts, RayNodes, amounts_in};
use super::snapshot::ObjectState;
use super::{Cause, Finding, Snapshot, State};
use crate::model::text::excerpt;

/// Ray 2.61 goes on with `resource requests`, `placement group requests` or `cluster constraint`, and the older
/// autoscaler with `resource request`.
const UNPLACED: &str = "No available node types can fulfill ";
/// The older autoscaler's words for a cluster that is only full.
const UNPLACED_FOR_NOW: &str = "resource request cannot be scheduled right now";
const DEAD_AT_START: &str = "have not registered within the timeout. The process is dead";
const DIED_AT_WORK: &str = "A worker died or was killed while executing a task";
/// Fewer may be bad luck, which Ray's retries are for.
const LEAST_DEATHS: usize = 3;
/// The newer autoscaler repeats itself every 5 s, and the older one every 30 s.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// A line of tasks that gets no shorter for this long is not being worked off.
const STANDSTILL: SignedDuration = SignedDuration::from_secs(60);
/// The raylet reports what it has killed once a minute.
const KILLS_ARE_NEWS_FOR: SignedDuration = SignedDuration::from_mins(3);

/// For a job that Ray runs, or is about to. `None` if nothing is known to be wrong.
pub fn examine<'a>(job: &ObjectState, log: Option<&Log>, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    if job.status.job_status == "PENDING" {
        return of_entrypoint(job, snapshot).map(|cause| Finding::new(State::Running, cause));
    }
    let log = log?;
    let last_kill = log.lines.iter().rfind(|line| is_of_memory_monitor(&line.text));
    if last_kill.is_some_and(|line| !snapshot.now.is_older(line.time, KILLS_ARE_NEWS_FOR)) {
        return Some(Finding::new(State::Running, Cause::TasksKilled { error: memory_kill(&log.texts()) }));
    }
    let is_news = |line: &&Line| !snapshot.now.is_older(line.time, KILLS_ARE_NEWS_FOR);
    let of_raylet = log.lines.iter().rev().take_while(is_news).filter(|line| line.text.starts_with("(raylet"));
    let said = of_raylet.clone().find(|line| !line.text.contains(".cc:")).map(|line| excerpt(&line.text, 300));
    if of_raylet.clone().any(|line| line.text.contains(DEAD_AT_START)) {
        return Some(Finding::new(State::Running, Cause::ProcessesDieAtStart { said }));
    }
    let deaths = of_raylet.clone().filter(|line| line.text.contains(DIED_AT_WORK));
    let count = deaths.clone().count();
    // One lost pod ends many processes at once.
    if count >= LEAST_DEATHS && span_of(deaths) >= LONGEST_PAUSE {
        let retried = of_raylet.clone().find(|line| line.text.contains("will be retried"));
        let said = retried.map(|line| excerpt(&line.text, 300));
        return Some(Finding::new(State::Running, Cause::ProcessesKeepDying { count, said }));
    }
    // Ray waits a minute before it calls such a process dead.
    let is_last = log.lines.last().is_some_and(|line| line.text.starts_with("(raylet"));
    let last_word = if is_last {
        said.map(|said| Finding::noted(State::Running, format!("its log ends with: {said}")))
    } else {
        None
    };
    of_demands(job, log, snapshot).or(last_word)
}

pub fn of_entrypoint(job: &ObjectState, snapshot: &Snapshot) -> Option<Cause> {
    let demand = Demand { what: "its entrypoint".to_owned(), asks: job.entrypoint_asks.clone() };
    let lack = lack_of(&demand.asks, snapshot.ray_nodes());
    (!lack.may_pass()).then_some(Cause::RayResources { demand, lack })
}

/// One line of the autoscaler's, without its time.
struct Complaint<'a> {
    said: &'a str,
    time: Timestamp,
}

fn complaint_in<'a>(line: &'a Line, job: &ObjectState) -> Option<Complaint<'a>> {
    let (uptime, said) = line.text.strip_prefix("(autoscaler +")?.split_once(") ")?;
    if !said.contains(UNPLACED) && !said.contains(UNPLACED_FOR_NOW) {
        return None;
    }
    let by_uptime = || job.status.ray_job_info.start_time?.checked_add(uptime.parse::<SignedDuration>().ok()?).ok();
    Some(Complaint { said, time: line.time.or_else(by_uptime)? })
}

fn of_demands<'a>(job: &ObjectState, log: &Log, snapshot: &'a Snapshot) -> Option<Finding<'a>> {
    // What Ray said before the last worker came says nothing of the cluster as it is now.
    let grown = snapshot.pods().filter(|pod| pod.role.is_node()).filter_map(|pod| pod.status.last_step()).max();
    let all = log.lines.iter().filter_map(|line| complaint_in(line, job));
    let all: Vec<Complaint<'_>> = all.filter(|complaint| Some(complaint.time) > grown).collect();
    let nodes = snapshot.ray_nodes();
    let mut findings = Vec::new();
    // Each round has a line for the tasks, and one for each placement group.
    for (place, last) in all.iter().enumerate().rev().take(8) {
        let mut earlier = all.iter().take(place).filter(|other| other.said == last.said);
        let Some(first) = earlier.clone().next() else { continue };
        let pause = earlier.next_back().map_or(LONGEST_PAUSE, |other| last.time.duration_since(other.time));
        if snapshot.now.is_older(Some(last.time), pause.min(LONGEST_PAUSE) * 2 + SignedDuration::from_secs(5)) {
            continue;
        }
        let is_standstill = last.time.duration_since(first.time) >= STANDSTILL;
        for (demand, lack) in demands_in(last.said, nodes) {
            findings.push(if lack.may_pass() && !is_standstill && !last.said.contains("placement group") {
                Finding::noted(State::Running, format!("Ray has no room yet for {demand}"))
            } else {
                Finding::new(State::Running, Cause::RayResources { demand, lack })
            });
        }
    }
    findings.into_iter().max_by_key(|finding| finding.cause.as_ref().map(Cause::outlasts_new_workers))
}

/// From a list such as `{'CPU': 1.0}*6, {'GPU': 1.0}*1`.
fn demands_in(said: &str, nodes: Option<&RayNodes>) -> Vec<(Demand, RayLack)> {
    let read = |part: &str| {
        let (pairs, rest) = part.split_once('}')?;
        let digits = rest.strip_prefix('*').and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
        let count: u32 = digits.and_then(|digits| digits.parse().ok()).unwrap_or(1);
        let mut asks = amounts_in(&format!("{{{pairs}}}"));
        let labels = rest.split_once("with label selectors: ").map(|(_, rest)| rest.split(". Add").next());
        let what = match count {
            _ if said.contains("STRICT_PACK") => {
                asks.values_mut().for_each(|amount| *amount *= f64::from(count));
                "a placement group that must be in one pod".to_owned()
            }
            _ if said.contains("STRICT_SPREAD") => {
                format!("a placement group's {count} bundle(s), each in its own pod")
            }
            _ if said.contains("placement group") => format!("a placement group's {count} bundle(s)"),
            _ if said.contains("cluster constraint") => format!("{count} bundle(s) of request_resources"),
            1 => "a task or an actor".to_owned(),
            _ => format!("{count} tasks or actors"),
        };
        let lack = match (labels.flatten(), lack_of(&asks, nodes)) {
            (Some(labels), lack) if lack.may_pass() => RayLack::Labels(excerpt(labels, 200)),
            (_, lack) => lack,
        };
        Some((Demand { what, asks }, lack))
    };
    said.split('{').skip(1).take(8).filter_map(read).collect()
}

/// Why the cluster has no room for one more of these.
pub fn lack_of(asks: &RayAmounts, nodes: Option<&RayNodes>) -> RayLack {
    let Some(nodes) = nodes else { return RayLack::Unclear };
    let offer = |group: &NodeGroup, name: &str| group.offers.get(name).copied().unwrap_or(0.0);
    let most = |name: &str| nodes.groups.iter().map(|group| offer(group, name)).fold(0.0, f64::max);
    // Ray finds these on the machine, so the spec can't show who has them.
    let is_detected = |name: &str| {
        most(name) == 0.0 && (name.contains(':') || name.starts_with("TPU-") || name == "object_store_memory")
    };
    let known: Vec<(&String, &f64)> = asks.iter().filter(|(name, _)| !is_detected(name)).collect();
    if let Some((name, _)) = known.iter().find(|(name, amount)| **amount > most(name)) {
        let name = (*name).clone();
        return if most(&name) == 0.0 { RayLack::NoGroupHas(name) } else { RayLack::TooLarge(most(&name), name) };
    }
    let fits = |group: &&NodeGroup| known.iter().all(|(name, amount)| **amount <= offer(group, name));
    let size = |group: &NodeGroup| if nodes.is_autoscaled { group.max_replicas } else { group.replicas };
    let best = nodes
        .groups
        .iter()
        .filter(fits)
        .min_by_key(|group| (group.name.is_some() && size(group) == 0, group.name.is_none()));
    let Some(group) = best else { return RayLack::NoGroupHasAll };
    match group.name.clone() {
        _ if known.len() < asks.len() => RayLack::Unclear,
        Some(name) if size(group) == 0 => RayLack::NoReplicas(name),
        Some(name) if nodes.is_autoscaled => RayLack::AtMost { group: name, max: group.max_replicas },
        name => RayLack::Fixed { group: name, is_autoscaled: nodes.is_autoscaled },
    }
}
