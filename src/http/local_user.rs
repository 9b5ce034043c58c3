//! Which user of this machine is at the other end of a connection on loopback.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;

/// Asks the kernel about the client's own socket.
pub fn user_at(client: SocketAddr, server: SocketAddr) -> Result<u32> {
    let socket_id = SocketId {
        source_address: client.ip(),
        source_port: client.port(),
        destination_address: server.ip(),
        destination_port: server.port(),
        interface_id: 0,
        // Any socket with these addresses.
        cookie: [0xff; 8],
    };
    let family = if client.is_ipv4() { AF_INET } else { AF_INET6 };
    let request = InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id,
    };
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    message.header.flags = NLM_F_REQUEST;
    message.finalize();
    let socket = Socket::new(NETLINK_SOCK_DIAG)?;
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    socket.send_to(&bytes, &netlink_sys::SocketAddr::new(0, 0), 0)?;
    match NetlinkMessage::deserialize(&socket.recv_from_full()?.0)?.payload {
        // A socket that has been closed shows as root's, and for one that is gone the kernel offers a listener.
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found))
            if found.header.inode != 0 && found.header.socket_id.destination_port == server.port() =>
        {
            Ok(found.header.uid)
        }
        _ => bail!("the kernel knows of no such client"),
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn a_client_has_a_user_only_until_it_closes_its_socket() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        let (accepted, address) = server.accept().unwrap();
        let user = || super::user_at(address, accepted.local_addr().unwrap()).ok();
        assert_eq!(user(), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(user(), None);
    }
}
