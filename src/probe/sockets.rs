//! herdsim's own listening sockets, and its running out of sockets.

use crate::realtime::Post;
use std::{io, net::SocketAddr};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// The system lowers it to its own limit.
const BACKLOG: u32 = 65_535;

/// Stops all work with an error.
pub type Alarm = Post<()>;

/// A socket that holds its address, and refuses connections.
pub fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(address).map(|()| socket)
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    bind(address)?.listen(BACKLOG)
}

/// Hands each connection to `serve`, until it has to raise the alarm.
pub async fn accept(listener: TcpListener, alarm: &Alarm, mut serve: impl FnMut(TcpStream)) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => serve(stream),
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(cause) => {
                out_of_sockets(alarm, &cause);
                return alarm.send(Err(format!("herdsim cannot accept connections: {cause}")));
            }
        }
    }
}

/// Stops the run if herdsim itself lacks files or ports, which would otherwise count against the target.
pub fn out_of_sockets(alarm: &Alarm, cause: &io::Error) {
    // ENFILE and EMFILE, which have no `ErrorKind`.
    if matches!(cause.raw_os_error(), Some(23 | 24))
        || matches!(
            cause.kind(),
            io::ErrorKind::AddrNotAvailable | io::ErrorKind::AddrInUse | io::ErrorKind::OutOfMemory
        )
    {
        alarm.send(Err(format!(
            "herdsim ran out of sockets ({cause}), so the result cannot be trusted. It needs one for each open request \
             and one for each open query: raise `ulimit -Hn`, or lighten the load"
        )));
    }
}
