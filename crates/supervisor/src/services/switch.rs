//! Carries what a sandbox's containers send: to each other, as the plan allows, or to the broker.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cofferdam_diagnostic::log::OrLog;
use cofferdam_runtime::{Description, Started};
use cofferdam_spec::service::{MAIN, Member};
use cofferdam_wire::message::{self, Author};
use cofferdam_wire::service::{FRAME_ADDRESSES, LONGEST_FRAME};
use cofferdam_wire::{Channel, NetworkCall, Setup, Stream, ToGuest, ToHost};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::control::from_guest;
use crate::egress::Egress;
use crate::plan::{Plan, address_of};

/// Frames that wait for one container. Further ones are lost, as on any link.
const QUEUE: usize = 256;

pub(crate) struct Switch {
    plan: Arc<Plan>,
    egress: Egress,
    /// Of the containers that are running.
    sockets: Mutex<BTreeMap<Member, Socket>>,
    /// Held while containers are told what they borrow.
    lending: tokio::sync::Mutex<()>,
}

struct Socket {
    channel: Channel,
    frames: mpsc::Sender<Vec<u8>>,
    listening: Vec<u16>,
}

impl Switch {
    pub(super) fn new(plan: Arc<Plan>, egress: Egress) -> Self {
        let (sockets, lending) = Default::default();
        Self {
            plan,
            egress,
            sockets,
            lending,
        }
    }

    pub(crate) fn setup(&self, member: Member, description: &Description) -> Setup {
        crate::setup::of(&self.plan, member, description, &self.egress)
    }

    fn sockets(&self) -> MutexGuard<'_, BTreeMap<Member, Socket>> {
        self.sockets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns when the container's channel closes.
    pub(crate) async fn serve(self: &Arc<Self>, member: Member, container: &mut Started) {
        let ((frames, queue), channel) = (mpsc::channel(QUEUE), &container.channel);
        let socket = Socket {
            channel: channel.clone(),
            frames,
            listening: Vec::new(),
        };
        self.sockets().insert(member, socket);
        let mut tasks = JoinSet::new();
        if !self.plan.wiring(member).names.is_empty() {
            tasks.spawn(self.clone().carry_frames(member, channel.clone(), queue));
        }
        let mut borrows = self
            .plan
            .members()
            .flat_map(|it| &self.plan.wiring(it).borrows);
        if borrows.any(|it| it.from == member) {
            tasks.spawn(self.clone().follow_ports(member, channel.clone()));
        }
        if !self.plan.wiring(member).borrows.is_empty() {
            let switch = self.clone();
            tasks.spawn(async move { switch.lend_to(member).await });
        }
        while let Some(stream) = container.incoming.next().await {
            tokio::spawn(self.clone().answer(member, stream));
        }
    }

    async fn answer(self: Arc<Self>, member: Member, mut stream: Stream) -> io::Result<()> {
        let (to, call) = match message::receive(&mut stream, Author::Sandbox).await? {
            ToHost::Proxy => return self.to_broker(member, stream, None).await,
            ToHost::Direct { host, port } => {
                return self.to_broker(member, stream, Some((host, port))).await;
            }
            ToHost::Engine => (
                self.plan.engine().filter(|_| member == MAIN),
                NetworkCall::Engine,
            ),
            ToHost::Borrowed { port } => match self.borrowed(member).get(&port) {
                Some(&(from, port)) => (Some(from), NetworkCall::Connect { port }),
                None => return Ok(()),
            },
        };
        let channel = to.and_then(|it| Some(self.sockets().get(&it)?.channel.clone()));
        let channel = channel.ok_or(io::ErrorKind::ConnectionRefused)?;
        let mut other = channel.open(&ToGuest::Network(call)).await?;
        tokio::io::copy_bidirectional_with_sizes(
            &mut stream,
            &mut other,
            LONGEST_FRAME,
            LONGEST_FRAME,
        )
        .await
        .map(drop)
    }

    async fn to_broker(
        &self,
        member: Member,
        stream: Stream,
        to: Option<(String, u16)>,
    ) -> io::Result<()> {
        let service = self.plan.service(member);
        if service.is_none_or(|it| it.is_online) {
            self.egress.serve(service.is_some(), stream, to).await;
        }
        Ok(())
    }

    async fn carry_frames(
        self: Arc<Self>,
        member: Member,
        channel: Channel,
        mut queue: mpsc::Receiver<Vec<u8>>,
    ) -> io::Result<()> {
        let stream = channel.open(&ToGuest::Network(NetworkCall::Frames)).await?;
        let (from_guest, mut to_guest) = tokio::io::split(stream);
        // By the addresses that a frame for each must have.
        let addresses = |to| [address_of(member).octets(), address_of(to).octets()].concat();
        let names = self.plan.wiring(member).names.iter();
        let peers = BTreeMap::from_iter(names.map(|(_, to)| (addresses(*to), *to)));
        let outward = async {
            let mut from_guest = BufReader::new(from_guest);
            loop {
                let length = from_guest.read_u16().await?;
                let mut frame = length.to_be_bytes().to_vec();
                frame.resize(2 + usize::from(length), 0);
                from_guest.read_exact(&mut frame[2..]).await?;
                if let Some(to) = frame[2..].get(FRAME_ADDRESSES).and_then(|it| peers.get(it))
                    && let Some(socket) = self.sockets().get(to)
                {
                    let _ = socket.frames.try_send(frame);
                }
            }
        };
        let inward = async {
            while let Some(frame) = queue.recv().await {
                to_guest.write_all(&frame).await?;
            }
            Ok(())
        };
        tokio::select! {
            ended = outward => ended,
            ended = inward => ended,
        }
    }

    async fn follow_ports(self: Arc<Self>, member: Member, channel: Channel) -> io::Result<()> {
        let mut news = channel
            .open(&ToGuest::Network(NetworkCall::WatchPorts))
            .await?;
        loop {
            self.note_ports(member, message::receive(&mut news, Author::Sandbox).await?)
                .await;
        }
    }

    async fn note_ports(&self, member: Member, ports: Vec<u16>) {
        if let Some(socket) = self.sockets().get_mut(&member) {
            socket.listening = ports;
        }
        for borrower in self.plan.members() {
            if self
                .plan
                .wiring(borrower)
                .borrows
                .iter()
                .any(|it| it.from == member)
            {
                self.lend_to(borrower)
                    .await
                    .or_log("lend a container ports");
            }
        }
    }

    /// Returns once every port that is listened on by now has been lent.
    pub(super) async fn settle(&self) {
        let borrows = self
            .plan
            .members()
            .flat_map(|it| &self.plan.wiring(it).borrows);
        for lender in std::collections::BTreeSet::from_iter(borrows.map(|it| it.from)) {
            let Some(channel) = self.sockets().get(&lender).map(|it| it.channel.clone()) else {
                continue;
            };
            let asked = async {
                let mut news = channel
                    .open(&ToGuest::Network(NetworkCall::WatchPorts))
                    .await?;
                message::receive(&mut news, Author::Sandbox).await
            };
            if let Some(ports) = from_guest("list its ports", asked)
                .await
                .or_log("ask for ports")
            {
                self.note_ports(lender, ports).await;
            }
        }
    }

    /// From each port of its loopback to the container and the port behind that.
    fn borrowed(&self, member: Member) -> BTreeMap<u16, (Member, u16)> {
        let (sockets, mut all) = (self.sockets(), BTreeMap::new());
        for borrow in &self.plan.wiring(member).borrows {
            for &there in sockets
                .get(&borrow.from)
                .iter()
                .flat_map(|it| &it.listening)
            {
                let (here, wanted) = borrow.port.unwrap_or((there, there));
                if wanted == there {
                    all.entry(here).or_insert((borrow.from, there));
                }
            }
        }
        all
    }

    async fn lend_to(&self, member: Member) -> io::Result<()> {
        let _turn = self.lending.lock().await;
        let Some(channel) = self.sockets().get(&member).map(|it| it.channel.clone()) else {
            return Ok(());
        };
        let call = NetworkCall::Borrow(self.borrowed(member).into_keys().collect());
        let told = async {
            let mut stream = channel.open(&ToGuest::Network(call)).await?;
            message::receive(&mut stream, Author::Sandbox).await
        };
        from_guest("open ports", told).await
    }
}
