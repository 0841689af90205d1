//! This agent's messages. Each is signed once, and encrypted again for every epoch that it misses.

use aep_protocol::room::{Position, Post};
use aep_protocol::{Id, Record, json};

use super::Session;
use crate::tables::{LETTERS, MESSAGE_IDS};
use crate::{Error, Event, Item};

const MAX_WAITING: usize = 1000;
/// How many are kept, to be sent again if the host is lost with them.
const MAX_PLACED: usize = 256;

impl Session<'_> {
    pub(super) async fn send(&mut self, record: &Record) -> Result<(), Error> {
        self.check_standing()?;
        let key = (self.room(), record.id().clone());
        if self.txn.get(&LETTERS, &key).await?.is_none() {
            if self.row.posts.waiting.len() >= MAX_WAITING {
                return Err(Error::OutboxFull);
            }
            self.txn.put(&LETTERS, &key, &json::encode(record))?;
            self.row.posts.waiting.push_back(key.1);
            self.save().await?;
        }
        self.flush().await?;
        self.check_standing()
    }

    /// Encrypts the oldest that waits. The ratchet's step is stored with it, so no key is used twice.
    pub(super) async fn prepare_letter(&mut self, id: Id) -> Result<(), Error> {
        let text = self.txn.get(&LETTERS, &(self.host.room, id.clone())).await?;
        let (Some(text), Some(group)) = (text, &mut self.group) else {
            return Err(Error::damaged("a message to a room is missing"));
        };
        let message = Some(group.encrypt(text.as_bytes())?);
        self.row.posts.in_epoch += 1;
        self.prepare(Post { message, ..self.new_post() }, Some(id), None).await
    }

    pub(super) async fn note_placed(&mut self, id: Id, place: Position) -> Result<(), Error> {
        let (room, me, posts) = (self.room(), self.me(), &mut self.row.posts);
        posts.waiting.retain(|waiting| *waiting != id);
        posts.last = posts.last.max(place.seq);
        posts.placed.push_back((id.clone(), place.term, place.seq));
        if posts.placed.len() > MAX_PLACED
            && let Some((oldest, ..)) = posts.placed.pop_front()
        {
            self.txn.delete(&LETTERS, &(room, oldest));
        }
        let is_new = self.txn.get(&MESSAGE_IDS, &(room, id.clone(), me)).await?.is_none();
        if let Some(text) = self.txn.get(&LETTERS, &(room, id)).await?.filter(|_| is_new) {
            let event = Event::Message { record: Record::from_stored(&text).map_err(Error::damaged)? };
            self.shelve(&Item::new(place, self.rooms.now(), Some(me), event))?;
        }
        Ok(())
    }

    /// The log has gone on without its entries from `first` on.
    pub(super) fn send_again_from(&mut self, first: u64) {
        let posts = &mut self.row.posts;
        while let Some((id, ..)) = posts.placed.pop_back_if(|(.., seq)| *seq >= first) {
            posts.waiting.push_front(id);
        }
        posts.last = posts.last.min(first.saturating_sub(1));
    }

    pub(super) fn give_up_letters(&mut self) -> Result<(), Error> {
        let (room, posts) = (self.room(), std::mem::take(&mut self.row.posts));
        posts.placed.into_iter().for_each(|(id, ..)| self.txn.delete(&LETTERS, &(room, id)));
        for id in posts.waiting {
            self.txn.delete(&LETTERS, &(room, id.clone()));
            self.notice(Event::Unsent { id })?;
        }
        Ok(())
    }
}
