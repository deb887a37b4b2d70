//! Does a Service's job for several replicas: each connection goes to the next one that accepts it.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use socket2::{Domain, Socket, Type};

pub struct Balancer {
    address: String,
    stopped: Arc<AtomicBool>,
}

impl Balancer {
    pub fn start(address: String, backends: Vec<String>) -> Self {
        Self::sending_from(vec!["127.0.0.1".to_owned()], address, backends)
    }

    /// As a tunnel does, it gives each connection one of `sources`, at random.
    pub fn sending_from(sources: Vec<String>, address: String, backends: Vec<String>) -> Self {
        let listener = TcpListener::bind(&address).unwrap();
        let stopped = Arc::new(AtomicBool::new(false));
        let balancer = Self { address, stopped: stopped.clone() };
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().take_while(|_| !stopped.load(Relaxed)).enumerate() {
                let mut order = backends.iter().cycle().skip(turn).take(backends.len());
                let source =
                    &sources[BuildHasherDefault::<DefaultHasher>::new().hash_one(turn) as usize % sources.len()];
                if let Some(backend) = order.find_map(|backend| connect(source, backend).ok()) {
                    pipe(client.try_clone().unwrap(), backend.try_clone().unwrap());
                    pipe(backend, client);
                }
            }
        });
        balancer
    }
}

fn connect(source: &str, backend: &str) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::new(source.parse().unwrap(), 0).into())?;
    socket.connect(&backend.parse::<SocketAddr>().unwrap().into())?;
    Ok(socket.into())
}

fn pipe(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Balancer {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
        let _ = TcpStream::connect(&self.address);
    }
}
