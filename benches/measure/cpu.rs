//! The server's CPU time for each review, in interleaved rounds.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Report, median,
    testbed::{
        http::Dialer,
        in_parallel,
        objects::Object,
        process::Daemon,
        server::{Server, review_of},
    },
    workload::{self, KEYS, VARIABLES},
};

const CONNECTIONS: usize = 16;
/// A shared machine's speed drifts by more than the targets allow from one second to the next.
const ROUNDS: usize = 31;
const REVIEWS: usize = 12_000;
/// Spread over the cached clusters, so that a large cache can't hide behind one hot entry.
const DISTINCT_REQUESTS: usize = 1000;

struct Contender {
    daemon: Daemon,
    address: String,
    dialer: Dialer,
    requests: Vec<Vec<u8>>,
    /// A reply that was checked. Each one under load must be as long.
    reply: Vec<u8>,
    reviews: usize,
    folder: TempDir,
}

impl Contender {
    fn raystamp(clusters: usize, policies: usize, scale: usize) -> Self {
        let parents: Vec<Value> = (0..clusters).map(|index| workload::parent(index, KEYS * scale)).collect();
        let (server, folder) = Server::with_objects(&[&parents[..], &workload::policies(policies)].concat(), &[]);
        let size = |variables| {
            review_of(&workload::with_managed_fields(workload::pod(&parents[0], variables))).to_string().len()
        };
        let variables = (VARIABLES..).step_by(scale).find(|variables| size(*variables) >= 10_000 * scale).unwrap();
        let pod = |n: usize| workload::with_managed_fields(workload::pod(&parents[n * 7919 % clusters], variables));
        let copied = server.mutate(&pod(0)).annotation_at("raystamp.io/annotations").unwrap().split(',').count();
        assert_eq!(copied, KEYS * scale + if policies > 0 { 2 } else { 0 });

        let body = |n: usize| review_of(&pod(n)).to_string();
        let reply = server.post("/mutate", "application/json", body(0).as_bytes()).text.into_bytes();
        let request = |body: String| {
            format!(
                "POST /mutate?timeout=5s HTTP/1.1\r\nhost: raystamp\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
        };
        let requests = (0..DISTINCT_REQUESTS / scale).map(|n| request(body(n)).into_bytes()).collect();
        let dialer = Dialer::new(&folder.path().join("ca.crt"));
        Self {
            daemon: server.daemon,
            address: server.address,
            dialer,
            requests,
            reply,
            reviews: REVIEWS / scale,
            folder,
        }
    }

    /// Gets the same requests as `model`, and sends the same reply.
    fn floor(model: &Self) -> Self {
        fs::write(model.folder.path().join("reply.json"), &model.reply).unwrap();
        let (daemon, address) = crate::floor::start(model.folder.path());
        let folder = TempDir::new().unwrap();
        Self {
            daemon,
            address,
            dialer: model.dialer.clone(),
            requests: model.requests.clone(),
            reply: model.reply.clone(),
            reviews: model.reviews,
            folder,
        }
    }

    /// Microseconds for each review.
    fn round(&self) -> f64 {
        let before = cpu_seconds(&self.daemon);
        let each = self.reviews / CONNECTIONS;
        in_parallel(CONNECTIONS, CONNECTIONS, |connection| {
            let mut stream = BufReader::new(self.dialer.dial(&self.address).unwrap());
            let expected = format!("content-length: {}", self.reply.len());
            let mut body = vec![0; self.reply.len()];
            for request in self.requests.iter().cycle().skip(connection * 61).take(each) {
                stream.get_mut().write_all(request).unwrap();
                let head: Vec<_> =
                    stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                assert!(head[0].contains("200") && head.contains(&expected), "{head:?}");
                stream.read_exact(&mut body).unwrap();
            }
        });
        (cpu_seconds(&self.daemon) - before) * 1e6 / (each * CONNECTIONS) as f64
    }
}

/// User and system time, over all threads.
pub fn cpu_seconds(daemon: &Daemon) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.id())).unwrap();
    let statistics = threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    statistics.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

pub fn measure(report: &mut Report) {
    let usual = Contender::raystamp(10, 0, 1);
    let contenders = [
        Contender::floor(&usual),
        usual,
        Contender::raystamp(10, 200, 1),
        Contender::raystamp(10_000, 0, 1),
        Contender::raystamp(10, 0, 10),
    ];
    // The first round warms up.
    let rounds: Vec<[f64; 5]> = (0..=ROUNDS).map(|_| contenders.each_ref().map(Contender::round)).skip(1).collect();
    let of = |figure: fn(&[f64; 5]) -> f64| median(rounds.iter().map(figure).collect());
    report.figure("CPU per review: the constant-reply floor", of(|round| round[0]), "us");
    report.figure("CPU per review: raystamp", of(|round| round[1]), "us");
    report.target("CPU per review, against the floor", of(|round| round[1] / round[0]), "x", 5.0);
    report.target("  with 200 policies, 3 matching, against none", of(|round| round[2] / round[1]), "x", 1.3);
    report.target("  with 10,000 clusters cached, against 10", of(|round| round[3] / round[1]), "x", 1.1);
    report.target("  with ten times the keys and size, against the usual", of(|round| round[4] / round[1]), "x", 10.0);
}
