//! Does a Service's job for several replicas: each connection goes to the next one that accepts it.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

pub struct Balancer {
    address: String,
    stopped: Arc<AtomicBool>,
}

impl Balancer {
    pub fn start(address: String, backends: Vec<String>) -> Self {
        let listener = TcpListener::bind(&address).unwrap();
        let stopped = Arc::new(AtomicBool::new(false));
        let balancer = Self { address, stopped: stopped.clone() };
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().take_while(|_| !stopped.load(Relaxed)).enumerate() {
                let mut order = backends.iter().cycle().skip(turn).take(backends.len());
                if let Some(backend) = order.find_map(|backend| TcpStream::connect(backend).ok()) {
                    pipe(client.try_clone().unwrap(), backend.try_clone().unwrap());
                    pipe(backend, client);
                }
            }
        });
        balancer
    }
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
