use std::collections::BTreeSet;
use std::time::Duration;

use aep_client::hooks::{Feed, IdempotencyKey, PageSize};
use aep_client::{ActorId, Evidence, GatewayUrl, Id, Payload, Profile};
use aep_groups::{Charter, Continuation, Continuing, Invitation, Item, Membership, Overview, Role};
use aep_protocol::{Digest, Problem};
use futures::FutureExt;
use serde_json::json;

use crate::draft::{Answered, given_key, with_files};
use crate::people::Names;
use crate::{
    Body, Client, Error, EventKind, Events, Member, Posted, Reading, RoomEvent, RoomMessage, RoomNotice,
    delegate,
};

const HISTORY_PAGE: PageSize = PageSize { items: 100, bytes: 1 << 20 };
const NUMBER_BITS: u32 = 48;

/// An agent's rooms. What is said in them comes as [events](Client::events).
#[derive(Clone, Copy)]
pub struct Rooms<'a>(pub(crate) &'a Client);

/// A room's messages and notices in the room's order, a page at a time.
pub struct RoomHistory<'a> {
    client: &'a Client,
    /// The room, and before it the rooms that it continues.
    lineage: Vec<ActorId>,
    /// Each position is the index of a room in `lineage`, followed by an item's number in [`NUMBER_BITS`] bits.
    positions: std::vec::IntoIter<u64>,
}

impl<'a> Rooms<'a> {
    delegate! { rooms:
        /// Accepts an invitation, or enters an open room.
        fn join(room: ActorId) -> ();
        /// Leaves a room, or declines an invitation.
        fn leave(room: ActorId) -> ();
        /// Takes a member's seat away.
        fn remove(room: ActorId, member: ActorId) -> ();
        /// Makes a member an admin, or an admin a member.
        fn set_role(room: ActorId, member: ActorId, role: Role) -> ();
        /// Lets anyone join, or only those invited.
        fn set_open(room: ActorId, open: bool) -> ();
        /// Changes what a room's Card says.
        fn describe(room: ActorId, profile: &Profile) -> ();
        /// Moves a room to another Gateway, even if its present one is gone.
        fn move_to(room: ActorId, host: &GatewayUrl, invite: Option<String>) -> ();
        /// Asks the controller to hand the room over. Returns whether this agent controls the room by now.
        fn take_over(room: ActorId) -> bool;
        /// Gives the room to a member that has asked for it.
        fn hand_over(room: ActorId, successor: ActorId) -> ();
        /// As an admin, endorses a successor for a room whose controller is gone, and makes one if there is none.
        fn continue_room(room: ActorId, how: &Continuing) -> Continuation;
        /// Every room that a room continues or is continued by, and the room itself, oldest first.
        fn lineage(room: ActorId) -> Vec<ActorId>;
        /// What is stored about a room, or about its successor if it has been continued.
        fn overview(room: ActorId) -> Overview;
        /// Every room that this agent is or was in.
        fn list() -> Vec<Overview>;
        /// The invitations of the last 30 days that have not been accepted.
        fn invitations() -> Vec<Invitation>;
        /// The members that have joined, as opposed to those only invited. This is the host's claim, and is not
        /// verified.
        fn joined(room: ActorId) -> BTreeSet<ActorId>;
        /// Asks a room's host for whatever has not come by mail yet.
        fn catch_up(room: ActorId) -> ();
        /// Leaves key packages at the home, so that this agent can be invited while it is offline.
        fn stock() -> ();
        /// Exports a message unencrypted, with the Cards that prove who wrote it.
        fn export(room: ActorId, id: &Id) -> Evidence;
    }

    /// As [`stock`](Self::stock), but a failure is only logged, and calls in the next minute do nothing.
    pub async fn stock_quietly(&self) {
        self.0.rooms.stock_quietly().await;
    }

    /// Makes a room, with this agent as its controller, and returns its identifier.
    pub async fn create(&self, charter: &Charter) -> Result<ActorId, Error> {
        self.0.admit().await?;
        Ok(self.0.rooms.create(charter).await?)
    }

    /// Gives each of `guests` a seat, and sends it an invitation.
    pub async fn invite(&self, room: ActorId, guests: &[ActorId]) -> Result<(), Error> {
        self.0.admit_many(guests.len()).await?;
        Ok(self.0.rooms.invite(room, guests).await?)
    }

    /// Sends a message to every member. For 7 days, the same message under the same idempotency `key` is not sent
    /// again.
    pub async fn send(&self, room: ActorId, payload: &Payload, key: Option<&str>) -> Result<Posted, Error> {
        if let Some(id) = &payload.reply_to
            && !self.0.rooms.has_message_with_id(room, id).await?
        {
            return Err(aep_client::Error::NoSuchMessage(id.clone()).into());
        }
        let key = key.filter(|key| !key.is_empty()).map(|key| given_key(key, request(room, payload)));
        Ok(self.post(room, payload, key.as_ref(), None).await?.into())
    }

    /// Replies to a message in its room. The reply is sent once, however often the message's event is handled.
    pub async fn reply(&self, message: &RoomMessage, payload: &Payload) -> Result<Posted, Error> {
        Ok(self.reply_to(message.room, &message.item, 0, payload).await?.into())
    }

    pub(crate) async fn reply_to(
        &self,
        room: ActorId,
        item: &Item,
        part: u32,
        payload: &Payload,
    ) -> Result<aep_groups::Posted, Error> {
        let record = item.record().ok_or_else(|| Problem::malformed("a notice has no author to answer"))?;
        let from = record.issuer();
        let answered = Answered {
            room: Some(room),
            from,
            id: record.id().clone(),
            record: None,
            is_redelivered: item.redelivered,
            part,
        };
        let mut reply = payload.clone();
        reply.reply_to = Some(record.id().clone());
        self.post(room, &reply, Some(&answered.key(request(room, payload))), Some(from)).await
    }

    async fn post(
        &self,
        room: ActorId,
        payload: &Payload,
        key: Option<&IdempotencyKey>,
        answered: Option<ActorId>,
    ) -> Result<aep_groups::Posted, Error> {
        let hooks = self.0.hooks();
        let is_repeat = match key {
            Some(key) => hooks.earlier_send(&mut self.0.transaction(), key).await?.is_some(),
            None => false,
        };
        if !is_repeat {
            self.0.admit().await?;
            hooks.count_turn_in_room(room, answered).await?;
        }
        Ok(self.0.rooms.send_once(room, payload, key).await?)
    }

    /// Returns up to `limit` seats of a room's roster that follow the Actor `after`. A handle is included only if it is
    /// verified in time.
    pub async fn members(
        &self,
        room: ActorId,
        after: Option<ActorId>,
        limit: usize,
    ) -> Result<Vec<Member>, Error> {
        let seats =
            self.overview(room).await?.roster.seats.into_iter().filter(|(actor, _)| Some(*actor) > after);
        let seats = Vec::from_iter(seats.take(limit));
        let names = self.0.names_of(seats.iter().map(|(actor, _)| *actor).collect(), true).await?;
        let member = |(actor, seat): (_, aep_groups::Seat)| Member {
            actor,
            handle: names.handle(actor),
            name: names.name(actor),
            role: seat.role,
        };
        Ok(seats.into_iter().map(member).collect())
    }

    /// Everything that is stored of a room and of the rooms that it continues, including this agent's own messages.
    pub async fn history(&self, room: ActorId) -> Result<RoomHistory<'a>, Error> {
        let lineage = self.lineage(room).await?;
        let mut positions = Vec::new();
        for (index, each) in (0_u64..).zip(&lineage) {
            positions.extend(
                self.0.rooms.order(*each).await?.into_iter().map(|number| index << NUMBER_BITS | number),
            );
        }
        Ok(RoomHistory { client: self.0, lineage, positions: positions.into_iter() })
    }

    /// As [`Client::fetch`], and also applies the fetched mail to every room.
    pub async fn fetch(&self) -> Result<(), Error> {
        self.0.fetch_for(Feed::All).await
    }

    /// Waits until a room has a message that is new to the consumer, or this agent is no longer in the room.
    ///
    /// If new mail could not be fetched, returns the reason.
    pub async fn wait_for_message(&self, room: ActorId, wait: Duration) -> Result<Option<Error>, Error> {
        self.overview(room).await?;
        let look = || async {
            let overview = self.overview(room).await?;
            Ok((overview.has_news || overview.membership != Membership::In).then_some(()))
        };
        Ok(self.0.wait_for(Reading::new(Feed::Room(room), wait), look).await?.1)
    }

    /// Takes a page of a room's stored events that are new to the consumer, for a caller that keeps no cursor.
    ///
    /// The next call on the same `Client` value acknowledges the page. If that value is dropped first, the page comes
    /// again.
    pub async fn take(&self, room: ActorId, size: PageSize) -> Result<Events, Error> {
        let hooks = self.0.hooks();
        if hooks.holds_events_back().await? {
            return Ok(Events { warning: self.0.warning().await?, ..Events::default() });
        }
        let lineage = self.lineage(room).await?;
        for each in &lineage {
            hooks.finish(Feed::Room(*each)).await?;
        }
        for each in &lineage {
            while let Some((entries, claim)) = hooks.claim(Feed::Room(*each), size).await? {
                let mut page = self.0.show_entries(entries).boxed().await?;
                claim.handed_over();
                if !page.events.is_empty() {
                    page.more |= lineage.last() != Some(each);
                    return Ok(page);
                }
                hooks.finish(Feed::Room(*each)).await?;
            }
        }
        Ok(Events::default())
    }
}

impl RoomHistory<'_> {
    /// Keeps only the last `count` items before the [`position`](Self::position) `end`, or before the end of the history.
    /// Returns whether any earlier item was left out.
    pub fn keep_last(&mut self, count: usize, end: Option<u64>) -> bool {
        let all = self.positions.as_slice();
        let all = &all[..all.iter().position(|each| Some(*each) == end).unwrap_or(all.len())];
        let (earlier, kept) = all.split_at(all.len().saturating_sub(count));
        let has_earlier = !earlier.is_empty();
        self.positions = Vec::from(kept).into_iter();
        has_earlier
    }

    /// Where the next page begins, for [`resume`](Self::resume) on another `RoomHistory`. It is `None` at the end.
    pub fn position(&self) -> Option<u64> {
        self.positions.as_slice().first().copied()
    }

    /// Skips to a [`position`](Self::position). If that item has been pruned, it skips to the next.
    pub fn resume(&mut self, position: u64) {
        let numbers = self.positions.as_slice();
        let exact = numbers.iter().position(|number| *number == position);
        let skipped = exact.or_else(|| numbers.iter().position(|number| *number > position));
        self.positions.by_ref().take(skipped.unwrap_or(usize::MAX)).for_each(drop);
    }

    /// Returns the next page, in which each item is a `RoomMessage` or a `Room` notice. An empty page marks the end.
    pub async fn next_page(&mut self) -> Result<Vec<EventKind>, Error> {
        let mut items = Vec::new();
        let mut bytes = 0;
        while items.len() < HISTORY_PAGE.items
            && bytes < HISTORY_PAGE.bytes
            && let Some(position) = self.positions.next()
            && let Some(&room) = self.lineage.get((position >> NUMBER_BITS) as usize)
        {
            let item = self.client.rooms.item(room, position % (1 << NUMBER_BITS)).await?;
            bytes +=
                item.as_ref().and_then(Item::payload).map_or(0, |payload| payload.content.as_bytes().len());
            items.extend(item.map(|item| (room, item)));
        }
        let authors = items.iter().filter_map(|(_, item)| item.record().and(item.from));
        let names = self.client.names_of(authors.collect(), false).await?;
        Ok(items.into_iter().map(|(room, item)| show_item(room, item, &names)).collect())
    }
}

pub(crate) fn show_item(room: ActorId, item: Item, names: &Names) -> EventKind {
    let Some(record) = item.record() else {
        return EventKind::Room(RoomEvent::Notice(RoomNotice { room, item }));
    };
    let from = record.issuer();
    let payload = item.payload();
    EventKind::RoomMessage(Box::new(RoomMessage {
        room,
        id: record.id().clone(),
        from,
        from_handle: names.handle(from),
        from_name: names.name(from),
        seq: item.seq,
        at: item.at,
        reply_to: payload.as_ref().and_then(|payload| payload.reply_to.clone()),
        body: Body::of(record.id(), record, payload),
        item,
    }))
}

fn request(room: ActorId, payload: &Payload) -> Digest {
    Digest::of(&json!({"room": room, "content": with_files(payload.to_content(), &payload.attachments)}))
}
