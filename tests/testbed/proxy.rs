//! Stands between raystamp and a real API server, to count requests and to cause faults that the
//! API server can't be made to show.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use super::http::Dialer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Keeps the connection open and passes nothing on, until the fault is lifted.
    Silence,
    Status(u16),
    /// This answer, with the status 200, as from a kubelet or a pod.
    Text(&'static str),
    /// Closes each connection.
    Cut,
    /// As from a load balancer, or an API server that is still starting. Open watches are cut.
    PlainNotFound,
    /// A list with no items. Watches are cut, and told that their version has expired.
    EmptyList,
    /// Half of an answer.
    Truncated,
    /// Asks to watch from the first version there ever was, so that the API server itself says it has expired.
    AncientVersion,
}

/// Picks requests by their first line, such as `GET /apis/...?watch=true`.
type Rule = (fn(&str) -> bool, Fault);

#[derive(Default)]
struct State {
    rules: Mutex<Vec<Rule>>,
    requests: Mutex<Vec<String>>,
    stopped: AtomicBool,
}

pub struct Proxy {
    pub url: String,
    state: Arc<State>,
}

pub fn is_watch(request: &str) -> bool {
    request.contains("watch=true")
}

/// A read of one namespaced object, other than a replica's Lease, or the present version for a watch.
pub fn is_read(request: &str) -> bool {
    request.starts_with("GET")
        && request.contains("/namespaces/")
        && !request.contains("/leases")
        && !request.contains("/kube-public/")
        && !is_watch(request)
}

impl Proxy {
    pub fn start(upstream: &str, ca: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = proxy.state.clone();
        let dialer = Dialer::new(ca);
        let upstream = upstream.to_owned();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.stopped.load(Relaxed)) {
                let state = state.clone();
                let dialer = dialer.clone();
                let upstream = upstream.clone();
                thread::spawn(move || state.relay(client, &dialer, &upstream));
            }
        });
        proxy
    }

    /// Also applies to answers that are already streaming.
    pub fn inject(&self, picks: fn(&str) -> bool, fault: Fault) {
        *self.state.rules.lock() = vec![(picks, fault)];
    }

    /// For the requests that no earlier rule picks.
    pub fn inject_too(&self, picks: fn(&str) -> bool, fault: Fault) {
        self.state.rules.lock().push((picks, fault));
    }

    pub fn lift(&self) {
        self.state.rules.lock().clear();
    }

    /// Like `take`, and forgets none.
    pub fn count(&self, picks: impl Fn(&str) -> bool) -> usize {
        self.state.requests.lock().iter().filter(|request| picks(request)).count()
    }

    /// The requests that `picks` picks, of all since the last call.
    pub fn take(&self, picks: impl Fn(&str) -> bool) -> Vec<String> {
        self.state.requests.lock().drain(..).filter(|request| picks(request)).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, Relaxed);
        self.lift();
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl State {
    fn fault(&self, request: &str) -> Option<Fault> {
        self.rules.lock().iter().find(|(picks, _)| picks(request)).map(|(_, fault)| *fault)
    }

    fn hold(&self, request: &str) {
        while self.fault(request) == Some(Fault::Silence) {
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// One request for each connection.
    fn relay(&self, mut client: TcpStream, dialer: &Dialer, upstream: &str) -> io::Result<()> {
        let mut reader = BufReader::new(client.try_clone()?);
        let mut head: Vec<String> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(request) = &head.first().cloned() else { return Ok(()) };
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        self.requests.lock().push(request.clone());

        let status =
            |code: u16| (code, format!(r#"{{"kind":"Status","status":"Failure","code":{code},"message":"injected"}}"#));
        let canned = match self.fault(request) {
            Some(Fault::Cut) => return Ok(()),
            Some(Fault::Status(code)) => Some(status(code)),
            Some(Fault::Text(text)) => Some((200, text.to_owned())),
            Some(Fault::PlainNotFound) => Some((404, "404 page not found\n".to_owned())),
            Some(Fault::EmptyList) if is_watch(request) => Some(status(410)),
            Some(Fault::EmptyList) => Some((200, r#"{"metadata":{"resourceVersion":"1"},"items":[]}"#.to_owned())),
            _ => None,
        };
        if let Some((code, text)) = canned {
            let retry = if code == 429 { "retry-after: 1\r\n" } else { "" };
            return write!(client, "HTTP/1.1 {code} Injected\r\nconnection: close\r\n{retry}\r\n{text}");
        }
        self.hold(request);
        if self.fault(request) == Some(Fault::AncientVersion) {
            head[0] = request.replace("resourceVersion=", "resourceVersion=1&was=");
        }
        let mut server = dialer.dial(upstream)?;
        server
            .write_all(&[format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).as_bytes(), &body].concat())?;
        client.set_nodelay(true)?;
        let mut chunk = [0; 16 * 1024];
        server.sock.set_read_timeout(Some(Duration::from_millis(200)))?;
        loop {
            let size = server.read(&mut chunk);
            self.hold(request);
            match (self.fault(request), &size) {
                (Some(Fault::Cut | Fault::PlainNotFound | Fault::EmptyList), _) => return Ok(()),
                (Some(Fault::Truncated), Ok(size)) => return client.write_all(&chunk[..size / 2]),
                (_, Err(error)) if error.kind() == io::ErrorKind::WouldBlock => continue,
                _ => {}
            }
            match size? {
                0 => return Ok(()),
                size => client.write_all(&chunk[..size])?,
            }
        }
    }
}
