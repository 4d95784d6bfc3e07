//! The broker's only contact with the network, behind a trait so that tests can replace it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::pin::Pin;
use std::time::Duration;

use dns_lookup::LookupErrorKind;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// How long one address has before the next is tried alongside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Io = Box<dyn Duplex>;
pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

pub trait Dialler: Send + Sync {
    /// An error of the kind `NotFound` is final. After any other, the broker asks again.
    fn resolve(&self, name: &str) -> Pending<io::Result<Vec<IpAddr>>>;

    fn connect(&self, address: SocketAddr) -> Pending<io::Result<Io>>;

    /// Whether one of this machine's interfaces has the address.
    fn is_own(&self, address: IpAddr) -> bool;
}

#[derive(Debug)]
pub struct SystemDialler;

impl Dialler for SystemDialler {
    fn resolve(&self, name: &str) -> Pending<io::Result<Vec<IpAddr>>> {
        let name = name.to_owned();
        let look_up = move || match dns_lookup::lookup_host(&name) {
            Ok(found) => Ok(found.collect()),
            Err(error)
                if matches!(
                    error.kind(),
                    LookupErrorKind::NoName | LookupErrorKind::NoData
                ) =>
            {
                Err(io::Error::new(io::ErrorKind::NotFound, error))
            }
            Err(error) => Err(error.into()),
        };
        Box::pin(async { tokio::task::spawn_blocking(look_up).await? })
    }

    fn connect(&self, address: SocketAddr) -> Pending<io::Result<Io>> {
        Box::pin(async move {
            let connection = TcpStream::connect(address).await?;
            connection.set_nodelay(true)?;
            Ok(Box::new(connection) as Io)
        })
    }

    /// Connecting a UDP socket sends nothing. It picks a source address, which for our own is the
    /// same.
    fn is_own(&self, address: IpAddr) -> bool {
        let any: IpAddr = if address.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let source = UdpSocket::bind((any, 0)).and_then(|socket| {
            socket.connect((address, 9))?;
            socket.local_addr()
        });
        source.is_ok_and(|source| source.ip() == address)
    }
}

/// The first of the addresses to answer, so that a broken IPv6 route costs little.
pub(crate) async fn connect_any(
    dialler: &dyn Dialler,
    addresses: &[IpAddr],
    port: u16,
) -> io::Result<Io> {
    let mut untried = addresses.iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(dialler.connect((*address, port).into()));
        }
        tokio::select! {
            ended = attempts.join_next() => match ended {
                Some(attempt) => match attempt? {
                    Ok(connection) => return Ok(connection),
                    Err(error) => failure = error,
                },
                None => return Err(failure),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}
