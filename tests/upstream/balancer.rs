//! A TCP balancer that takes its servers in turn, and can break or fall silent like a network.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub struct Balancer {
    pub address: SocketAddr,
    fault: watch::Sender<Fault>,
    accepted: Arc<AtomicUsize>,
    dead_ends: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Fault {
    /// Connections are numbered from 0; those in this range pass no bytes.
    connections: Range<usize>,
    resets: bool,
}

impl Balancer {
    pub async fn over(servers: &[SocketAddr]) -> Balancer {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let (fault, news) = watch::channel(Fault::default());
        let [accepted, dead_ends] = <[Arc<AtomicUsize>; 2]>::default();
        let (servers, count, dead) = (servers.to_vec(), accepted.clone(), dead_ends.clone());
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let number = count.fetch_add(1, SeqCst);
                let server = servers[number % servers.len()];
                tokio::spawn(carry(client, server, number, news.clone(), dead.clone()));
            }
        });
        Balancer { address, fault, accepted, dead_ends, _task: task }
    }

    pub fn accepted(&self) -> usize {
        self.accepted.load(SeqCst)
    }

    /// Silent connections that their clients have not closed.
    pub fn dead_ends(&self) -> usize {
        self.dead_ends.load(SeqCst)
    }

    /// Old connections and new ones stay open and carry nothing.
    pub fn fall_silent(&self) {
        self.fault.send_replace(Fault { connections: 0..usize::MAX, resets: false });
    }

    /// Old connections and new ones are reset.
    pub fn cut(&self) {
        self.fault.send_replace(Fault { connections: 0..usize::MAX, resets: true });
    }

    /// New connections work; the silent ones stay so.
    pub fn recover(&self) {
        self.fault.send_modify(|fault| fault.connections.end = self.accepted());
    }
}

async fn carry(
    mut client: TcpStream,
    server: SocketAddr,
    number: usize,
    mut fault: watch::Receiver<Fault>,
    dead_ends: Arc<AtomicUsize>,
) {
    let Ok(mut server) = TcpStream::connect(server).await else { return };
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    tokio::select! {
        biased;
        _ = fault.wait_for(|fault| fault.connections.contains(&number)) => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    if fault.borrow().resets {
        return client.set_zero_linger().unwrap();
    }
    dead_ends.fetch_add(1, SeqCst);
    copy(&mut client, &mut sink()).await.ok();
    dead_ends.fetch_sub(1, SeqCst);
    // This stands in for the server's keepalives.
    drop(server);
    while fault.changed().await.is_ok() {}
}
