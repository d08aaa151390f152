//! Stands between the proxy and Postgres, and stops all traffic at a chosen piece of it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Given each piece, and whether it is on its way to Postgres.
type Trap = Box<dyn FnMut(&[u8], bool) -> bool + Send>;

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    Held,
    Cut,
}

pub struct Valve {
    pub address: SocketAddr,
    trap: Arc<Mutex<Option<Trap>>>,
    flow: watch::Sender<Flow>,
    _task: JoinSet<()>,
}

impl Valve {
    pub async fn before(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (address, trap, flow) =
            (listener.local_addr().unwrap(), Arc::default(), watch::Sender::new(Flow::Open));
        let (mut task, shared) = (JoinSet::new(), (Arc::clone(&trap), flow.clone()));
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let Ok(server) = TcpStream::connect(server).await else { continue };
                [&client, &server].iter().for_each(|it| it.set_nodelay(true).unwrap());
                let (client, server, shared) =
                    (client.into_split(), server.into_split(), shared.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        () = carry(client.0, server.1, true, &shared) => {}
                        () = carry(server.0, client.1, false, &shared) => {}
                    }
                });
            }
        });
        Self { address, trap, flow, _task: task }
    }

    pub fn hold_at(&self, trap: impl FnMut(&[u8], bool) -> bool + Send + 'static) {
        self.flow.send_replace(Flow::Open);
        *self.trap.lock().unwrap() = Some(Box::new(trap));
    }

    /// Holds COMMIT, or else its answer.
    pub fn hold_commit(&self, is_request: bool) {
        self.hold_at(move |bytes, to_server| {
            to_server == is_request && bytes.windows(7).any(|it| it == b"COMMIT\0")
        });
    }

    pub async fn has_held(&self) {
        self.flow.subscribe().wait_for(|it| *it == Flow::Held).await.unwrap();
    }

    pub fn release(&self) {
        self.flow.send_replace(Flow::Open);
    }

    /// Closes the connection that is held.
    pub fn cut(&self) {
        self.trap.lock().unwrap().take();
        self.flow.send_replace(Flow::Cut);
    }
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    to_server: bool,
    (trap, flow): &(Arc<Mutex<Option<Trap>>>, watch::Sender<Flow>),
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        let is_caught =
            trap.lock().unwrap().take_if(|trap| trap(&buffer[..count], to_server)).is_some();
        if is_caught {
            flow.send_replace(Flow::Held);
            if *flow.subscribe().wait_for(|it| *it != Flow::Held).await.unwrap() == Flow::Cut {
                return;
            }
        }
        if to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}
